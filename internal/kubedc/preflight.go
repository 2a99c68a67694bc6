package kubedc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The admission policies that must be bound with Deny before a cluster is registered.
const (
	PolicyReserveLabels   = "reserve-service-selection-labels"
	PolicyProtectProfiles = "family-clusterprofile-deletion-protection"
)

const leavePolicies = "LeavePolicies"

var clusterProfiles = resource{
	GroupResource: schema.GroupResource{Group: "config.projectsveltos.io", Resource: "clusterprofiles"},
	versions:      []string{"v1beta1"},
}

// Preflight says whether it is safe to select a cluster for a family.
type Preflight struct {
	// Failures are sorted clauses, each with its fix.
	Failures []string
	// Unreadable is set when a part could not be checked.
	Unreadable bool
}

// Holds reports whether every part was checked and passed.
func (p Preflight) Holds() bool {
	return !p.Unreadable && len(p.Failures) == 0
}

func (p Preflight) String() string {
	clauses := p.Failures
	if p.Unreadable {
		clauses = append(slices.Clip(clauses), "the ClusterProfiles or the admission policies cannot be read: check that Sveltos is installed")
	}
	return strings.Join(clauses, "; ")
}

type clusterProfile struct {
	name string
	// withdrawsFamily is a profile that would uninstall a family from a cluster that stops matching.
	withdrawsFamily bool
}

// parseClusterProfile goes by the selector's keys. Evaluating it against sample
// labels would also catch the profiles that match nearly every cluster.
func parseClusterProfile(object *unstructured.Unstructured) clusterProfile {
	matchLabels, _, _ := unstructured.NestedStringMap(object.Object, "spec", "clusterSelector", "matchLabels")
	keys := slices.Collect(maps.Keys(matchLabels))
	expressions, _, _ := unstructured.NestedSlice(object.Object, "spec", "clusterSelector", "matchExpressions")
	for _, expression := range expressions {
		if fields, ok := expression.(map[string]any); ok {
			key, _, _ := unstructured.NestedString(fields, "key")
			keys = append(keys, key)
		}
	}
	selectsFamily := slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, v1alpha1.FamilyLabelPrefix) })
	return clusterProfile{
		name:            object.GetName(),
		withdrawsFamily: selectsFamily && stringAt(object, "spec", "stopMatchingBehavior") != leavePolicies,
	}
}

type policies struct {
	definitions admissioninformers.ValidatingAdmissionPolicyInformer
	bindings    admissioninformers.ValidatingAdmissionPolicyBindingInformer
}

func (p *policies) watch(factory informers.SharedInformerFactory, changes *subscribers) error {
	p.definitions = factory.Admissionregistration().V1().ValidatingAdmissionPolicies()
	p.bindings = factory.Admissionregistration().V1().ValidatingAdmissionPolicyBindings()
	handler := onChange(metav1.Object.GetResourceVersion, func(metav1.Object) { changes.notify(allNamespaces) })
	if _, err := p.definitions.Informer().AddEventHandler(handler); err != nil {
		return err
	}
	_, err := p.bindings.Informer().AddEventHandler(handler)
	return err
}

func (p *policies) synced() bool {
	return p.definitions.Informer().HasSynced() && p.bindings.Informer().HasSynced()
}

// OnPreflightChange calls changed, until ctx ends, whenever the preflight may have changed. It must not block.
func (m *Management) OnPreflightChange(ctx context.Context, changed func()) {
	m.preflightChanges.add(ctx, func(string) { changed() })
}

// Preflight checks the family ClusterProfiles and the two admission policies.
func (m *Management) Preflight() Preflight {
	if !m.policies.synced() {
		return Preflight{Unreadable: true}
	}
	profiles, filled := m.clusterProfiles.in(metav1.NamespaceNone)
	definitions, definitionsErr := m.policies.definitions.Lister().List(labels.Everything())
	bindings, bindingsErr := m.policies.bindings.Lister().List(labels.Everything())
	if !filled || definitionsErr != nil || bindingsErr != nil {
		return Preflight{Unreadable: true}
	}
	return checkPreflight(profiles, definitions, bindings)
}

// ReadPreflight is Preflight without the cache.
func (m *Management) ReadPreflight(ctx context.Context) (Preflight, error) {
	failed := func(err error) (Preflight, error) {
		return Preflight{Unreadable: true}, fmt.Errorf("reading the registrar's preflight: %w", err)
	}
	client, err := m.clusterProfiles.client(metav1.NamespaceNone)
	if err != nil {
		return failed(err)
	}
	// Side by side, since each consistent list may wait 100 ms for kube-apiserver's watch cache.
	var (
		lists                                sync.WaitGroup
		objects                              *unstructured.UnstructuredList
		definitions                          *admissionv1.ValidatingAdmissionPolicyList
		bindings                             *admissionv1.ValidatingAdmissionPolicyBindingList
		objectErr, definitionErr, bindingErr error
	)
	admission := m.kube.AdmissionregistrationV1()
	lists.Go(func() { objects, objectErr = client.List(ctx, metav1.ListOptions{}) })
	lists.Go(func() {
		definitions, definitionErr = admission.ValidatingAdmissionPolicies().List(ctx, metav1.ListOptions{})
	})
	lists.Go(func() {
		bindings, bindingErr = admission.ValidatingAdmissionPolicyBindings().List(ctx, metav1.ListOptions{})
	})
	lists.Wait()
	if err := cmp.Or(objectErr, definitionErr, bindingErr); err != nil {
		return failed(err)
	}
	var profiles []clusterProfile
	for _, object := range apiresult.Pointers(objects.Items) {
		profiles = append(profiles, parseClusterProfile(object))
	}
	return checkPreflight(profiles, apiresult.Pointers(definitions.Items), apiresult.Pointers(bindings.Items)), nil
}

func checkPreflight(profiles []clusterProfile, definitions []*admissionv1.ValidatingAdmissionPolicy, bindings []*admissionv1.ValidatingAdmissionPolicyBinding) Preflight {
	var failures []string
	for _, profile := range profiles {
		if profile.withdrawsFamily {
			failures = append(failures, fmt.Sprintf("ClusterProfile %s selects a family: set its stopMatchingBehavior to %s", profile.name, leavePolicies))
		}
	}
	for _, name := range []string{PolicyReserveLabels, PolicyProtectProfiles} {
		defined := slices.ContainsFunc(definitions, func(p *admissionv1.ValidatingAdmissionPolicy) bool { return p.Name == name })
		denies := slices.ContainsFunc(bindings, func(b *admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return b.Spec.PolicyName == name && slices.Contains(b.Spec.ValidationActions, admissionv1.Deny)
		})
		switch {
		case !defined:
			failures = append(failures, fmt.Sprintf("ValidatingAdmissionPolicy %s is missing: install it", name))
		case !denies:
			failures = append(failures, fmt.Sprintf("ValidatingAdmissionPolicy %s is not enforced: bind it with Deny", name))
		}
	}
	slices.Sort(failures)
	return Preflight{Failures: failures}
}
