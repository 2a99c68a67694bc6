package admission

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// reserveAdoption lets only a Project's admins ask for an adoption. They are those who may grant a cluster:
// both put something in the Project's cluster under the hub's control.
func (p *Plugin) reserveAdoption(ctx context.Context, w write) error {
	const key = v1alpha1.AnnotationAdopt
	service, old := versions[*v1alpha1.ManagedService](w)
	if service == nil || !metav1.HasAnnotation(service.ObjectMeta, key) {
		return nil
	}
	if old != nil && metav1.HasAnnotation(old.ObjectMeta, key) && old.Annotations[key] == service.Annotations[key] {
		return nil
	}
	decision, _, err := p.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: w.GetUserInfo(), Verb: "create", Namespace: w.GetNamespace(),
		APIGroup: v1alpha1.GroupName, APIVersion: v1alpha1.SchemeGroupVersion.Version, Resource: "servicedataplanegrants", ResourceRequest: true,
	})
	switch {
	case decision != authorizer.DecisionAllow && err != nil:
		return apierrors.NewInternalError(err)
	case decision != authorizer.DecisionAllow:
		return fmt.Errorf("only a Project admin, who may create servicedataplanegrants, may set the annotation %s", key)
	case old != nil && old.Status.Phase == v1alpha1.ServiceRetained:
		return fmt.Errorf("a service is placed only once; delete this one, which leaves its instance running, and create it again with the annotation %s", key)
	default:
		return nil
	}
}
