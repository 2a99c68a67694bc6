package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const familyProfile = "clusterprofile/service-operator-postgresql"

func TestFailedPreflightStopsNewPlanesButNoRetirement(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	p := e.newProject(t)
	earlier := suspendedPlane(t, p, "earlier")
	awaitMetrics(t, e.Hubs()[0], samples{"registrar_preflight_ok": 1})
	e.kubectl().run(t, "annotate", familyProfile, v1alpha1.AnnotationConfirmDelete+"=service-operator-postgresql")

	for name, c := range map[string]struct{ object, field, broken, mended string }{
		kubedc.PolicyReserveLabels:    {"validatingadmissionpolicybinding/" + kubedc.PolicyReserveLabels, "validationActions", `["Warn"]`, `["Deny"]`},
		kubedc.PolicyProtectProfiles:  {"validatingadmissionpolicybinding/" + kubedc.PolicyProtectProfiles, "validationActions", `["Audit"]`, `["Deny"]`},
		"service-operator-postgresql": {familyProfile, "stopMatchingBehavior", `"WithdrawPolicies"`, `"LeavePolicies"`},
	} {
		set := func(value string) {
			e.kubectl().run(t, "patch", c.object, "--type", "merge", "-p", fmt.Sprintf(`{"spec":{%q:%s}}`, c.field, value))
		}
		set(c.broken)
		awaitMetrics(t, e.Hubs()[0], samples{"registrar_preflight_ok": 0})
		r := followRegistration(t, p.hollowCluster(t, name))
		r.grant(t, name)
		r.optIn(t)
		r.grantIs(t, name, v1alpha1.GrantPending, v1alpha1.ReasonPreflightFailed)
		if event := r.hasEvents(t, r.UID, v1alpha1.ReasonPreflightFailed); !strings.Contains(event.Message, name) {
			t.Errorf("the Event says %q, without %s", event.Message, name)
		}
		if _, err := e.hub.ServiceDataPlanes().Get(t.Context(), r.planeName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) || r.selected(t) {
			t.Errorf("reading the plane gives %v, and selected is %t", err, r.selected(t))
		}
		earlier.optOut(t)
		earlier.enters(t, "RetiringHeld Retired", v1alpha1.ReasonOptInRemoved)

		set(c.mended)
		awaitMetrics(t, e.Hubs()[0], samples{"registrar_preflight_ok": 1})
		r.enters(t, "Bootstrapping Suspended", v1alpha1.ReasonCredentialUnusable)
		earlier = r
	}

	log, err := os.ReadFile(e.Hubs()[0].Spec().Log)
	check(t, err)
	if !strings.Contains(string(log), "registrar preflight does not hold") {
		t.Error("the hub did not log the failure")
	}
}

// policyDenies waits for a policy to take effect, with a request that changes nothing.
func policyDenies(t *testing.T, k kubectl, policy string, args ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s denies %v", policy, args), func() error {
		if _, stderr, _ := k.try(t, append(args, "--dry-run=server")...); !strings.Contains(stderr, policy) || strings.Contains(stderr, "resulted in error") {
			return fmt.Errorf("the answer is %q", stderr)
		}
		return nil
	})
}

func TestOnlyTheHubAndOperatorsAddAFamilyLabel(t *testing.T) {
	t.Parallel()
	c := sharedEnv(t).newProject(t).hollowCluster(t, "db")
	const capi, label = "clusters.cluster.x-k8s.io", v1alpha1.FamilyLabelPrefix + "valkey"
	admin := c.project.kubectl(sandbox.Admin)
	policyDenies(t, admin, kubedc.PolicyReserveLabels, "label", capi, "db", label+"=enabled")
	policyDenies(t, admin, kubedc.PolicyReserveLabels, "label", "kdccluster", "db", label+"=enabled")
	policyDenies(t, admin.stdin(`{"apiVersion":"cluster.x-k8s.io/v1beta2","kind":"Cluster","metadata":{"name":"mine","labels":{"`+label+`":"enabled"}},"spec":{"paused":true}}`),
		kubedc.PolicyReserveLabels, "create", "-f", "-")

	c.project.env.kubectl().run(t, "label", "-n", c.Project, capi, "db", label+"=off")
	policyDenies(t, admin, kubedc.PolicyReserveLabels, "label", "--overwrite", capi, "db", label+"=enabled")
	admin.run(t, "label", capi, "db", "team=orders")
	admin.run(t, "label", capi, "db", label+"-")
}

func TestFamilyProfileRefusesWhatWouldUninstallIt(t *testing.T) {
	t.Parallel()
	operator := sharedEnv(t).kubectl()
	patch := func(operation string) []string {
		profile := either(strings.Contains(operation, "policyRefs"), "clusterprofile/service-runner", familyProfile)
		return []string{"patch", profile, "--type", "json", "-p", "[" + operation + "]"}
	}
	policyDenies(t, operator, kubedc.PolicyProtectProfiles, "delete", familyProfile)
	for _, operation := range []string{
		`{"op":"remove","path":"/spec/helmCharts/0"}`,
		`{"op":"remove","path":"/spec/helmCharts"}`,
		`{"op":"replace","path":"/spec/helmCharts/0/releaseName","value":"renamed"}`,
		`{"op":"replace","path":"/spec/helmCharts/0/helmChartAction","value":"Uninstall"}`,
		`{"op":"remove","path":"/spec/policyRefs"}`,
		`{"op":"replace","path":"/spec/stopMatchingBehavior","value":"WithdrawPolicies"}`,
		`{"op":"remove","path":"/spec/stopMatchingBehavior"}`,
		`{"op":"replace","path":"/spec/policyRefs/0/name","value":"other"}`,
		`{"op":"replace","path":"/spec/clusterSelector","value":{"matchLabels":{"team":"orders"}}}`,
	} {
		policyDenies(t, operator, kubedc.PolicyProtectProfiles, patch(operation)...)
	}
	for _, operation := range []string{
		`{"op":"replace","path":"/spec/helmCharts/0/chartVersion","value":"0.26.1"}`,
		`{"op":"add","path":"/spec/policyRefs/-","value":{"kind":"ConfigMap","namespace":"kube-dc-services","name":"more"}}`,
		`{"op":"add","path":"/spec/clusterSelector/matchLabels","value":{"team":"orders"}}`,
	} {
		operator.run(t, append(patch(operation), "--dry-run=server")...)
	}

	name := uniqueName(t)
	create := func(spec string) {
		operator.stdin(`{"apiVersion":"config.projectsveltos.io/v1beta1","kind":"ClusterProfile","metadata":{"name":"`+name+`"},"spec":`+spec+`}`).run(t, "create", "-f", "-")
	}
	create(`{"clusterSelector":{"matchLabels":{"team":"` + name + `"}}}`)
	operator.run(t, "delete", "clusterprofile", name)
	create(`{"stopMatchingBehavior":"LeavePolicies","clusterSelector":{"matchExpressions":[{"key":"` + v1alpha1.FamilyLabelPrefix + name + `","operator":"Exists"}]}}`)
	policyDenies(t, operator, kubedc.PolicyProtectProfiles, "delete", "clusterprofile", name)
	operator.run(t, "annotate", "clusterprofile", name, v1alpha1.AnnotationConfirmDelete+"="+name)
	operator.run(t, "delete", "clusterprofile", name)
}

func TestHubsRoleCannotWriteAKdcCluster(t *testing.T) {
	t.Parallel()
	operator := sharedEnv(t).kubectl()
	for verb, want := range map[string]string{"watch": "yes", "create": "no", "update": "no", "patch": "no", "delete": "no"} {
		got, _, _ := operator.try(t, "auth", "can-i", verb, "kdcclusters", "-A", "--as=system:serviceaccount:kube-dc-services:servicehub")
		if strings.TrimSpace(got) != want {
			t.Errorf("can the hub %s a KdcCluster: %q, want %s", verb, got, want)
		}
	}
}
