package admission

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const maxNamedServices = 10

// warnOfWithdrawal warns of the consequences of deleting a bound grant. It never refuses the delete.
func (p *Plugin) warnOfWithdrawal(ctx context.Context, w write) error {
	_, grant := versions[*v1alpha1.ServiceDataPlaneGrant](w)
	if grant == nil || !w.is(admission.Delete) || grant.DeletionTimestamp != nil || grant.Status.Phase != v1alpha1.GrantBound {
		return nil
	}
	when := "at once"
	if p.RevocationGrace > 0 && p.wasActive(ctx, grant.Status.DataPlane) {
		when = "at " + time.Now().Add(p.RevocationGrace).UTC().Format(time.RFC3339) + ", unless a new grant is created before then"
	}
	warning.AddWarning(ctx, "", fmt.Sprintf("%s: deleting this grant withdraws cluster %s, whose data plane retires %s. %s",
		v1alpha1.ReasonDataPlaneRevoking, grant.Spec.KdcCluster.Name, when, p.affectedServices(ctx, grant)))
	return nil
}

// wasActive is false for a plane that is still being registered, which gets no grace period.
func (p *Plugin) wasActive(ctx context.Context, name string) bool {
	plane, err := p.Client.ServicesV1alpha1().ServiceDataPlanes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return true
	}
	registration := plane.Status.Registration
	return registration.Phase != v1alpha1.RegistrationBootstrapping && registration.SuspendedFrom != v1alpha1.RegistrationBootstrapping
}

func (p *Plugin) affectedServices(ctx context.Context, grant *v1alpha1.ServiceDataPlaneGrant) string {
	const fate = "then detached, and keep their data but are no longer managed"
	services, err := p.Client.ServicesV1alpha1().ManagedServices(grant.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("status.dataPlane", grant.Status.DataPlane).String(),
	})
	if err != nil {
		return "Its services are " + fate + "."
	}
	var names []string
	for _, service := range services.Items {
		if phase := service.Status.Phase; phase != v1alpha1.ServiceRetained {
			names = append(names, service.Name)
		}
	}
	if len(names) == 0 {
		return "No service is managed there."
	}
	if more := len(names) - maxNamedServices; more > 0 {
		names = append(names[:maxNamedServices], fmt.Sprintf("and %d more", more))
	}
	return "These services are " + fate + ": " + strings.Join(names, ", ") + "."
}
