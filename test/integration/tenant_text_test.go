package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// tenantWord is in every planted text. By itself it is also a valid name.
const tenantWord = "qzplanted"

func plantedText(where string) string { return tenantWord + " in " + where + "\x1b[31m\n" }
func escapedText(where string) string { return tenantWord + " in " + where + `\x1b[31m\n` }

// watchForTenantText follows every resource of the group but the report, and all
// Events, as objects and as tables. The function that it returns looks for the word.
func watchForTenantText(t *testing.T, e *env) (inspect func()) {
	resources, err := e.kube.Discovery().ServerResourcesForGroupVersion(v1alpha1.SchemeGroupVersion.String())
	check(t, err)
	paths := []string{"/api/v1/events"}
	for _, r := range resources.APIResources {
		if slices.Contains(r.Verbs, "watch") && r.Name != "servicedataplanereports" {
			paths = append(paths, "/apis/"+resources.GroupVersion+"/"+r.Name)
		}
	}
	formats := []string{"application/json", "application/json;as=Table;v=v1;g=meta.k8s.io"}
	client, streams := e.kube.Discovery().RESTClient(), map[string]*transcript{}
	for _, path := range paths {
		for _, format := range formats {
			stream, err := client.Get().AbsPath(path).Param("watch", "true").Param("timeout", "1h").SetHeader("Accept", format).Stream(t.Context())
			check(t, err)
			seen := &transcript{}
			streams["a watch of "+path+" as "+format] = seen
			go func() { _, _ = io.Copy(seen, stream) }() // the end of the test ends it
		}
	}
	return func() {
		t.Helper()
		metricsText, err := getFrom(t, e.Hubs()[0], "/metrics")
		check(t, err)
		places := map[string]string{"the metrics": metricsText}
		for _, path := range paths {
			for _, format := range append(formats, "application/yaml") {
				list, err := client.Get().AbsPath(path).SetHeader("Accept", format).DoRaw(t.Context())
				check(t, err)
				places["a list of "+path+" as "+format] = string(list)
			}
		}
		for name, seen := range streams {
			places[name] = seen.String()
		}
		if !strings.Contains(places["a watch of /apis/"+resources.GroupVersion+"/servicedataplanes as "+formats[0]], "MODIFIED") {
			t.Error("the watches saw no change, so they prove nothing")
		}
		for name, content := range places {
			if at := strings.Index(content, tenantWord); at >= 0 {
				t.Errorf("the tenant's text is in %s: %q", name, content[max(at-200, 0):min(at+100, len(content))])
			}
		}
		log, err := os.ReadFile(e.Hubs()[0].Spec().Log)
		check(t, err)
		if strings.Contains(string(log), "\x1b") {
			t.Error("the hub's log holds a raw control character")
		}
	}
}

// awaitReported waits until the plane's report holds each text.
func (c *cluster) awaitReported(t *testing.T, texts ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the report holds %q", texts), func() error {
		report, err := c.project.env.hub.ServiceDataPlaneReports().Get(t.Context(), c.planeName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		all := fmt.Sprint(report.Status.Entries)
		if strings.ContainsAny(all, "\x1b\n") {
			t.Fatalf("the report holds a raw control character: %q", all)
		}
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
			return fmt.Errorf("it holds %s", all)
		}
		return nil
	})
}

func TestTextFromARealClusterReachesOnlyTheReport(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	inspect := watchForTenantText(t, p.env)
	c := p.activeCluster(t, "db")
	service := p.readyService(t, "orders", c.Name)

	c.Engine.SetPaused(true)
	check(t, c.tenant.objects.SetStatus(t.Context(), crds.PostgresCluster.New(service.Status.InstanceNamespace, service.Name, nil), kube.Fields{
		"phase": plantedText("a phase"), "phaseReason": plantedText("its reason"), "currentPrimary": tenantWord, "image": "postgresql:" + tenantWord,
		"conditions": []kube.Fields{{
			"type": "ContinuousArchiving", "status": "False", "reason": tenantWord, "message": plantedText("archiving"),
			"lastTransitionTime": metav1.Now(),
		}},
	}))
	setNodeStatus(t, c, kube.Fields{"conditions": []kube.Fields{
		{"type": "Ready", "status": "False", "reason": tenantWord, "message": plantedText("a node")},
	}}, "worker-1")
	p.env.kubectl().as(c.Context()).stdin(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: `+tenantWord+`}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [postgresql.cnpg.io], apiVersions: [v1], operations: [CREATE], resources: [clusters]}]
  validations: [{expression: "false", message: `+tenantWord+` in a denial}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: `+tenantWord+`}
spec: {policyName: `+tenantWord+`, validationActions: [Deny]}
`).run(t, "create", "-f", "-")

	c.awaitReported(t, escapedText("a phase"), escapedText("its reason"), escapedText("archiving"), escapedText("a node"), tenantWord+" in a denial")
	c.awaitCondition(t, v1alpha1.ConditionFamilyAdmissionReady, metav1.ConditionFalse, "AdmissionDenied")
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionEngineReady, metav1.ConditionFalse, "")
	inspect()
}

var jsonStringValue = regexp.MustCompile(`"[^"]*"[,\]}]`)

// plantEverywhere puts the word into each string of a payload that can take it
// while usable still accepts the whole.
func plantEverywhere(payload string, usable func(string) bool) string {
	for _, at := range slices.Backward(jsonStringValue.FindAllStringIndex(payload, -1)) {
		if planted := payload[:at[0]] + `"` + tenantWord + `"` + payload[at[1]-1:]; usable(planted) {
			payload = planted
		}
	}
	return payload
}

func reportWithEveryString(trust protocol.Trust) string {
	report, failed := tenanttest.HealthyReport(trust), protocol.Failed(protocol.ReasonUnreachable)
	report.Families[0].Admission, report.Egress[0], report.ObjectStore, report.InClusterAPI = failed, failed, &failed, failed
	report.Discovery.Capabilities = []protocol.Capability{protocol.CapabilityVolumeExpansion}
	report.Notes = []protocol.Note{{Source: protocol.SourceProbe, Subject: "subject", Text: "text"}}
	return protocol.Encode(report)
}

func TestTextFromALyingRunnerOrAPIServerReachesOnlyTheReport(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	inspect := watchForTenantText(t, p.env)
	m := p.activeMock(t, "db")
	service := m.dispatch(t, "orders")
	statusRef := protocol.Ref{Kind: protocol.KindStatus, Instance: service.UID}
	putStatus := func(status protocol.InstanceStatus) {
		m.Put(statusRef, plantEverywhere(protocol.Encode(status), func(payload string) bool {
			_, err := protocol.ParseInstanceStatus(payload)
			return err == nil
		}))
	}

	failed := protocol.Failed(protocol.ReasonDiskFull)
	status := protocol.InstanceStatus{
		AcceptedSequence: 1, AppliedSequence: 1, AppliedRevision: 1, Refused: "x", Waiting: "x",
		Engine: &protocol.Engine{Ready: failed, Connectivity: failed, Backup: failed, UID: "x", Version: "x"},
		Notes:  []protocol.Note{{Source: "x", Subject: "x", Text: "x"}},
	}
	putStatus(status)
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionEngineReady, metav1.ConditionFalse, v1alpha1.ReasonUnrecognized)
	m.awaitReported(t, string(service.UID)+" "+tenantWord)

	// A bad key, phase or role drops its whole entry, so here the word goes both into those and beside valid ones.
	p.bind(t, "app", "orders", v1alpha1.RoleOwner, consumerNamespace)
	bound, err := p.admin.hub.ServiceBindings(p.name).Get(t.Context(), "app", metav1.GetOptions{})
	check(t, err)
	delivery := protocol.Binding{UID: bound.UID, Role: v1alpha1.RoleOwner, Namespace: consumerNamespace, Secret: "app"}
	status.Bindings = []protocol.BindingStatus{{ID: delivery.ID(), Delivered: protocol.Failed(tenantWord)}, {ID: tenantWord}}
	status.Credentials = []protocol.Credential{{Role: v1alpha1.RoleOwner, Version: 1, Fingerprint: tenantWord}, {Role: tenantWord, Version: 1}}
	status.Publication = &protocol.Publication{Backups: []protocol.PublishedBackup{
		{Key: tenantWord, Phase: protocol.BackupRunning}, {Key: "final-1", Phase: tenantWord}, {Key: "final-2", Phase: protocol.BackupRunning, ID: tenantWord},
	}}
	m.putStatus(service, status)
	p.awaitRestorable(t, "orders-final-2-"+string(service.UID[:8]), v1alpha1.ReasonBackupNotCompleted)
	p.awaitService(t, "orders", "lists a credential", func(s *v1alpha1.ManagedService) error { return expectEqual(1, len(s.Status.Credentials)) })
	eventually(t, "the binding has heard from the runner", func() error {
		bound, err := p.admin.hub.ServiceBindings(p.name).Get(t.Context(), "app", metav1.GetOptions{})
		return errors.Join(err, expectEqual(true, strings.Contains(fmt.Sprint(bound.Status.Conditions), "refuses the Secret")))
	})

	check(t, p.admin.hub.ManagedServices(p.name).Delete(t.Context(), "orders", metav1.DeleteOptions{}))
	putStatus(protocol.InstanceStatus{AcceptedSequence: 2, Fenced: true, Receipt: &protocol.Receipt{
		Sequence: 2, Action: protocol.ActionDetach, Outcome: protocol.OutcomeRetained, Reason: "x", FinalBackupID: "x", Publication: "x",
	}})
	eventually(t, "the receipt ends the service", func() error {
		_, err := p.admin.hub.ManagedServices(p.name).Get(t.Context(), "orders", metav1.GetOptions{})
		return expectEqual(true, apierrors.IsNotFound(err))
	})

	m.answerWith(func(trust protocol.Trust) string {
		return plantEverywhere(reportWithEveryString(trust), func(payload string) bool {
			report, err := protocol.ParseReport(payload)
			return err == nil && report.Answers(trust)
		})
	})
	m.awaitCondition(t, v1alpha1.ConditionEgressReady, metav1.ConditionFalse, v1alpha1.ReasonUnrecognized)
	m.answerWith(func(trust protocol.Trust) string {
		return plantEverywhere(reportWithEveryString(trust), func(string) bool { return true })
	})
	m.awaitCondition(t, v1alpha1.ConditionCapabilitiesDiscovered, metav1.ConditionFalse, "ReportMalformed")

	m.refuseWrites("/", plantedText("a denial"))
	m.Remove(tenanttest.ConfigMaps + "/runner-trust")
	m.awaitReported(t, escapedText("a denial"))
	m.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Warning", `299 - "`+tenantWord+` in a warning"`)
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, plantedText("an error body")) // the hub may have hung up
		return true
	})
	m.awaitReported(t, tenantWord+" in a warning", escapedText("an error body"))
	m.awaitConnectorFailure(t, "ServerError")
	inspect()
}
