package services

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/adoption"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Predictor tells a client, on any replica, what the controller will make of a spec.
type Predictor struct {
	Cache        *controller.Cache
	Management   Management
	Books        ledger.Books
	HubNamespace string
}

// Predict returns the conditions that the spec would get now. It changes
// nothing, and returns none when it cannot tell.
func (p Predictor) Predict(ctx context.Context, service *v1alpha1.ManagedService) []metav1.Condition {
	if service.DeletionTimestamp != nil {
		return nil
	}
	if service.Status.DataPlane != "" {
		return p.predictRevision(ctx, service)
	}
	if !p.Cache.HasSynced() {
		return nil
	}
	input, known := p.placementInput(ctx, service)
	if !known {
		return nil
	}
	// A create under the name of an existing service fails with AlreadyExists. A warning about a predecessor would mislead.
	// But an adoption is predicted beside a detached service, so that the user can try it before they delete that one.
	name, asked := adoption.Asked(service)
	if existing := p.Cache.Services.Get(service.Namespace, service.Name); existing != nil && existing.UID != service.UID && (!asked || existing.Status.Phase != v1alpha1.ServiceRetained) {
		return nil
	}
	if asked {
		// Only the leader sees the cluster, so only what the user must change is told.
		_, refused := adoption.Plan(adoptionInput(p.Cache, service, input.Project.UID, p.Cache.Dispositions.Get(p.HubNamespace, name)))
		if refused == nil || refused.Reason == v1alpha1.ReasonAdoptionPending {
			return nil
		}
		return status.Unplaced(refused)
	}
	reservation, refused := placement.Decide(input)
	conditions := status.Placeable(reservation.Cluster.Name)
	if mistakes := refused.Each(); len(mistakes) > 0 {
		conditions = append(status.Unplaced(mistakes[0]), failing(v1alpha1.ConditionReady, mistakes[1:]...)...)
	}
	if input.Catalog.Plan != nil {
		conditions = append(conditions, p.predictBackups(service, input.Catalog.Plan.Spec)...)
	}
	return conditions
}

// predictBackups tells of a missing bucket claim, which Kube-DC makes only when a database of its own first needs one.
func (p Predictor) predictBackups(service *v1alpha1.ManagedService, plan v1alpha1.ManagedServicePlanSpec) []metav1.Condition {
	values, _ := parameters.Parse(service.Spec.Parameters)
	name := plan.Backup.ObjectBucketClaimName
	if _, presence := p.Management.BucketClaim(service.Namespace, name); presence != observed.Absent || !ptr.Deref(values.Backup.Enabled, true) {
		return nil
	}
	return []metav1.Condition{status.BucketClaimMissing(service.Namespace, name).Condition(v1alpha1.ConditionBackupReady, "", "")}
}

// placementRefusal is nil if the service would be placed, or if the hub cannot tell.
func (p Predictor) placementRefusal(ctx context.Context, service *v1alpha1.ManagedService) *refusal.Refusal {
	input, known := p.placementInput(ctx, service)
	if !known {
		return nil
	}
	_, refused := placement.Decide(input)
	return refused
}

func (p Predictor) placementInput(ctx context.Context, service *v1alpha1.ManagedService) (input placement.Input, known bool) {
	project, book, known := p.bookOf(ctx, service.Namespace)
	if !known {
		return input, false
	}
	return placementInput(p.Cache, p.Management, service, project.UID, book), true
}

func (p Predictor) bookOf(ctx context.Context, namespace string) (project v1alpha1.Incarnation, book accounting.Book, known bool) {
	found, presence, _ := findProject(ctx, p.Management, namespace)
	book, err := p.Books.Of(ctx, found.UID)
	return v1alpha1.Incarnation{Name: namespace, UID: found.UID}, book, presence == observed.Present && err == nil
}

// placementInput gathers only what belongs to this incarnation of the Project.
func placementInput(cache *controller.Cache, management Management, service *v1alpha1.ManagedService, project types.UID, book accounting.Book) placement.Input {
	input := placement.Input{
		Service:              service,
		Project:              v1alpha1.Incarnation{Name: service.Namespace, UID: project},
		Catalog:              catalogOf(cache, service.Spec.PlanRef.Name).For(service.Spec),
		HasConnectivityClass: cache.ConnectivityClasses.Get("", service.Spec.Connectivity.ClassRef.Name) != nil,
		Book:                 book,
		PlaneObjects:         map[string]int{},
	}
	if named := service.Spec.Placement.ClusterRef; named != nil {
		cluster, presence := management.Cluster(service.Namespace, named.Name)
		input.Cluster, input.ClusterUID = presence, cluster.UID
	}
	for _, plane := range cache.Planes.By(controller.ByProject, service.Namespace) {
		if plane.Spec.Source.ProjectUID == project {
			input.Planes = append(input.Planes, plane)
		}
	}
	for _, d := range cache.Dispositions.By(controller.ByProject, service.Namespace) {
		if d.Spec.Project.UID == project {
			input.Dispositions++
			if d.Status.Held() {
				input.PlaneObjects[d.Spec.DataPlane] += protocol.MessagesPerInstance
			}
		}
	}
	return input
}
