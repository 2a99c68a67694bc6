package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

const (
	frozenMessage = "this Project is frozen"
	serviceWrites = `[{apiGroups: [services.kube-dc.com], apiVersions: ["*"], operations: ["*"], resources: [managedservices, managedservices/status]}]`
)

func freezeByPolicy(_ *testing.T, project string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: %[2]s
  validations: [{expression: "false", message: %[3]s}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, project, serviceWrites, frozenMessage)
}

func freezeByWebhook(t *testing.T, project string) string {
	authority, err := pki.NewAuthority("webhook")
	check(t, err)
	config, err := authority.ServerConfig(network.Loopback)
	check(t, err)
	server, err := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: frozenMessage}}
			_ = json.NewEncoder(w).Encode(review) // The hub reports a reply that it did not get.
		}
	}), config)
	check(t, err)
	t.Cleanup(server.Close)
	bundle, err := json.Marshal(authority.Cert)
	check(t, err)
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: freeze.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: %[2]s
  clientConfig: {url: "https://%[3]s", caBundle: %[4]s}
`, project, serviceWrites, server.Address, bundle)
}

func TestClusterAdmissionRulesBindEveryKindOfWrite(t *testing.T) {
	t.Parallel()
	for name, freeze := range map[string]func(*testing.T, string) string{"policy": freezeByPolicy, "webhook": freezeByWebhook} {
		t.Run(name, func(t *testing.T) {
			e := sharedEnv(t)
			p := e.newProject(t)
			p.createService(t, p.newService("existing", "absent"))
			rules := e.kubectl().stdin(freeze(t, p.name))
			rules.run(t, "create", "-f", "-")
			t.Cleanup(func() { rules.run(t, "delete", "-f", "-") })

			admin := p.kubectl(sandbox.Admin).stdin(serviceManifest("new", "absent"))
			eventually(t, "the rule is in force", func() error {
				if _, stderr, _ := admin.try(t, "create", "--dry-run=server", "-f", "-"); !strings.Contains(stderr, frozenMessage) {
					return fmt.Errorf("a dry run says %q", stderr)
				}
				return nil
			})
			admin.fails(t, frozenMessage, "create", "-f", "-")
			admin.fails(t, frozenMessage, "apply", "--server-side", "-f", "-")
			// A policy refuses as Invalid, which a tool that forces its apply would answer with a delete.
			admin.fails(t, either(name == "policy", "(BadRequest)", frozenMessage), "label", "managedservice", "existing", "a=b")
			admin.fails(t, frozenMessage, "delete", "managedservice", "existing")
			admin.fails(t, frozenMessage, "delete", "--raw", "/apis/services.kube-dc.com/v1alpha1/namespaces/"+p.name+"/managedservices")
			e.kubectl().fails(t, frozenMessage, "patch", "managedservice", "existing", "-n", p.name,
				"--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Ready"}}`)

			const summary = "jsonpath={range .items[*]}{.metadata.name}{.metadata.deletionTimestamp}{.metadata.labels.a}{end}"
			if got := admin.run(t, "get", "managedservices", "-o", summary); got != "existing" {
				t.Errorf("the Project holds %q", got)
			}
		})
	}
}

func TestResourceQuotaCountsServices(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	services := p.admin.hub.ManagedServices(p.name)
	create := func(name string, dryRun ...string) error {
		_, err := services.Create(t.Context(), p.newService(name, "absent"), metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	e.kubectl().run(t, "create", "quota", "services", "-n", p.name, "--hard=count/managedservices.services.kube-dc.com=1")
	e.kubectl().run(t, "wait", "quota/services", "-n", p.name, "--for=jsonpath={.status.used}", "--timeout="+patience.String())

	eventually(t, "the first service fits", func() error { return create("first") })
	eventually(t, "the quota is in force", func() error {
		if create("second", metav1.DryRunAll) == nil {
			return errors.New("a dry run passes")
		}
		return nil
	})
	if err := create("second"); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "exceeded quota") {
		t.Errorf("the second service: %v", err)
	}
	check(t, services.Delete(t.Context(), "first", metav1.DeleteOptions{}))
	eventually(t, "the second service fits", func() error { return create("second") })
}

func TestOversizedObjectIsRefusedAndNotStored(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	service := p.newService("large", "absent")
	service.Annotations = map[string]string{"note": strings.Repeat("x", 64<<10)}
	_, err := p.admin.hub.ManagedServices(p.name).Create(t.Context(), service, metav1.CreateOptions{})
	if !apierrors.IsRequestEntityTooLargeError(err) || !strings.Contains(err.Error(), "64 KiB") {
		t.Errorf("got %v", err)
	}
	p.kubectl(sandbox.Admin).fails(t, "NotFound", "get", "managedservice", "large")
}
