package kubedc

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func object(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(manifest), &fields); err != nil {
		t.Fatal(err)
	}
	return &unstructured.Unstructured{Object: fields}
}

func TestOptInForgivesCaseAndSpacesButNoOtherWord(t *testing.T) {
	const shouted = " ENABLED" + "\n"
	for value, want := range map[string]OptIn{
		"enabled": OptInEnabled, "Enabled": OptInEnabled, shouted: OptInEnabled,
		"true": OptInUnrecognized, "enable": OptInUnrecognized, "disabled": OptInUnrecognized, "": OptInUnrecognized,
	} {
		if got := parseOptIn(map[string]string{v1alpha1.AnnotationDataPlane: value}); got != want {
			t.Errorf("%q is %d, want %d", value, got, want)
		}
	}
	if got := parseOptIn(nil); got != OptInAbsent {
		t.Errorf("no annotation is %d", got)
	}
}

func TestFamiliesForgiveCaseSpacesEmptyItemsAndRepeats(t *testing.T) {
	for annotation, want := range map[string][]string{
		"PostgreSQL, ":                       {"postgresql"},
		" valkey,,postgresql , Valkey":       {"postgresql", "valkey"},
		"postgresql,a/b,two words,\x1b[2Jxy": {"postgresql"},
		" , ":                                nil,
	} {
		if diff := cmp.Diff(want, parseFamilies(annotation)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", annotation, diff)
		}
	}
}

func TestControlPlaneRefMustNameAKamajiControlPlaneNextToTheCluster(t *testing.T) {
	for ref, want := range map[string]string{
		`{apiGroup: controlplane.cluster.x-k8s.io, kind: KamajiControlPlane, name: cp}`:                                "cp",
		`{apiVersion: controlplane.cluster.x-k8s.io/v1alpha1, kind: KamajiControlPlane, name: cp, namespace: acme}`:    "cp",
		`{apiVersion: controlplane.cluster.x-k8s.io/v1alpha1, kind: KamajiControlPlane, name: cp, namespace: globex}`:  "",
		`{apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: cp}`:                               "",
		`{apiGroup: example.com, kind: KamajiControlPlane, name: cp}`:                                                  "",
		`{apiGroup: controlplane.cluster.x-k8s.io, kind: KamajiControlPlane, name: ../../globex/kamajicontrolplanes/}`: "",
		`null`: "",
	} {
		if got := kamajiReference(object(t, `{metadata: {namespace: acme}, spec: {controlPlaneRef: `+ref+`}}`)); got != want {
			t.Errorf("%s names %q, want %q", ref, got, want)
		}
	}
}

func TestBucketNameCannotLeaveItsPlaceInAPath(t *testing.T) {
	for name, want := range map[string]bool{
		"acme-prod-db-backups": true, "a.b.c": true,
		"ab": false, "Acme": false, "a/b": false, "a..b": false, "a.-b": false, "abc\n": false, "-abc": false, "10.0.0.1": false, strings.Repeat("a", 64): false,
	} {
		if got := validBucketName(name); got != want {
			t.Errorf("%q: valid is %t", name, got)
		}
	}
}

func TestProfileSelectsAFamilyByItsKeysWhateverTheOperator(t *testing.T) {
	const key = v1alpha1.FamilyLabelPrefix + "postgresql"
	for spec, want := range map[string]bool{
		`{clusterSelector: {matchLabels: {` + key + `: enabled}}}`:                                      true,
		`{clusterSelector: {matchLabels: {` + key + `: enabled}}, stopMatchingBehavior: LeavePolicies}`: false,
		`{clusterSelector: {matchExpressions: [{key: ` + key + `, operator: DoesNotExist}]}}`:           true,
		`{clusterSelector: {matchExpressions: [{key: csr-approver, operator: NotIn, values: [off]}]}}`:  false,
		`{}`: false,
	} {
		if got := parseClusterProfile(object(t, `{spec: `+spec+`}`)).uninstallsFamily; got != want {
			t.Errorf("%s: withdraws a family is %t", spec, got)
		}
	}
}

func TestPreflightNamesEachFailure(t *testing.T) {
	binding := func(policy string, action admissionv1.ValidationAction) *admissionv1.ValidatingAdmissionPolicyBinding {
		return &admissionv1.ValidatingAdmissionPolicyBinding{Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policy, ValidationActions: []admissionv1.ValidationAction{action},
		}}
	}
	got := CheckPreflight(
		[]ClusterProfile{{name: "safe"}, {name: "unsafe", uninstallsFamily: true}},
		[]*admissionv1.ValidatingAdmissionPolicy{{ObjectMeta: metav1.ObjectMeta{Name: PolicyReserveLabels}}},
		[]*admissionv1.ValidatingAdmissionPolicyBinding{binding(PolicyReserveLabels, admissionv1.Warn), binding(PolicyProtectProfiles, admissionv1.Deny)},
	)
	want := Preflight{Failures: []string{
		"ClusterProfile unsafe selects a family: set its stopMatchingBehavior to LeavePolicies",
		"ValidatingAdmissionPolicy family-clusterprofile-deletion-protection is missing: install it",
		"ValidatingAdmissionPolicy reserve-service-selection-labels is not enforced: bind it with Deny",
	}}
	if diff := cmp.Diff(want, got); diff != "" || got.Holds() {
		t.Errorf("holds is %t (-want +got):\n%s", got.Holds(), diff)
	}
}
