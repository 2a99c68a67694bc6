package management

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"

	"github.com/servicehub/servicehub/internal/program/apiresult"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/informing"
)

type policies struct {
	definitions admissioninformers.ValidatingAdmissionPolicyInformer
	bindings    admissioninformers.ValidatingAdmissionPolicyBindingInformer
}

func (p *policies) watch(factory informers.SharedInformerFactory, changes *subscribers) error {
	p.definitions = factory.Admissionregistration().V1().ValidatingAdmissionPolicies()
	p.bindings = factory.Admissionregistration().V1().ValidatingAdmissionPolicyBindings()
	handler := informing.OnChange(func(metav1.Object) { changes.notify(metav1.NamespaceAll) })
	if _, err := p.definitions.Informer().AddEventHandler(handler); err != nil {
		return err
	}
	_, err := p.bindings.Informer().AddEventHandler(handler)
	return err
}

func (p *policies) hasSynced() bool {
	return p.definitions.Informer().HasSynced() && p.bindings.Informer().HasSynced()
}

// OnPreflightChange calls changed, until ctx ends, whenever the preflight may have changed. It must not block.
func (m *Client) OnPreflightChange(ctx context.Context, changed func()) {
	context.AfterFunc(ctx, m.preflightChanges.add(func(string) { changed() }))
}

// Preflight runs kubedc.CheckPreflight on the cached objects.
func (m *Client) Preflight() kubedc.Preflight {
	if !m.policies.hasSynced() {
		return kubedc.Preflight{Unreadable: true}
	}
	profiles, filled := m.clusterProfiles.in(metav1.NamespaceNone)
	definitions, definitionsErr := m.policies.definitions.Lister().List(labels.Everything())
	bindings, bindingsErr := m.policies.bindings.Lister().List(labels.Everything())
	if !filled || definitionsErr != nil || bindingsErr != nil {
		return kubedc.Preflight{Unreadable: true}
	}
	return kubedc.CheckPreflight(profiles, definitions, bindings)
}

// ReadPreflight is Preflight without the cache.
func (m *Client) ReadPreflight(ctx context.Context) (kubedc.Preflight, error) {
	failed := func(err error) (kubedc.Preflight, error) {
		return kubedc.Preflight{Unreadable: true}, fmt.Errorf("reading the registrar's preflight: %w", err)
	}
	client, err := m.clusterProfiles.client(metav1.NamespaceNone)
	if err != nil {
		return failed(err)
	}
	// The lists run in parallel, because each consistent list may wait 100 ms for kube-apiserver's watch cache.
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
	var profiles []kubedc.ClusterProfile
	for _, object := range apiresult.Pointers(objects.Items) {
		profiles = append(profiles, kubedc.ClusterProfiles.Parse(object))
	}
	return kubedc.CheckPreflight(profiles, apiresult.Pointers(definitions.Items), apiresult.Pointers(bindings.Items)), nil
}
