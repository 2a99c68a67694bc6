package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// projectResources are those that a Project writes.
var projectResources = []string{"managedservices", "servicebindings", "servicedataplanegrants", "serviceoperations"}

// protectHubRecords keeps everyone from forging a backup record, a deployment or a cluster's report.
func (p *Plugin) protectHubRecords(_ context.Context, w write) error {
	if w.isTo("servicebackups", "servicedeployments", "servicedataplanereports") && !w.byHub {
		return fmt.Errorf("only the hub writes %s", w.GetResource().Resource)
	}
	return nil
}

func (p *Plugin) protectStatus(_ context.Context, w write) error {
	if w.isStatus() && !w.byHub && !w.byOperator {
		return p.operatorsOnly("write a status, beside the hub")
	}
	return nil
}

func (p *Plugin) protectFinalizers(_ context.Context, w write) error {
	obj, old := versions[metav1.Object](w)
	if obj == nil || w.byHub || w.byOperator {
		return nil
	}
	if was := hubFinalizers(old); !slices.Equal(hubFinalizers(obj), was) {
		return fmt.Errorf("metadata.finalizers must keep %v: %w", was, p.operatorsOnly("add or remove the hub's finalizers"))
	}
	return nil
}

func hubFinalizers(obj metav1.Object) []string {
	if obj == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(obj.GetFinalizers())), func(name string) bool { return !isHubFinalizer(name) })
}

func isHubFinalizer(name string) bool {
	return strings.HasPrefix(name, v1alpha1.GroupName+"/")
}

func (p *Plugin) requireProject(ctx context.Context, w write) error {
	if !w.is(admission.Create) || !w.isTo(projectResources...) {
		return nil
	}
	namespace, err := p.Namespaces.Lookup(ctx, w.GetNamespace())
	if err != nil {
		return err
	}
	// A missing namespace gets the usual NotFound from the NamespaceLifecycle plugin.
	if namespace.UID != "" && !namespace.HasProjectLabel() {
		return fmt.Errorf("metadata.namespace: %q is not a Project (it has no label %s); use the Project's namespace", w.GetNamespace(), kubedc.LabelProject)
	}
	return nil
}
