package services

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// PredictOperation returns a False condition for each reason for which a new operation would be rejected, or wait long.
func (p Predictor) PredictOperation(ctx context.Context, asked *v1alpha1.ServiceOperation) []metav1.Condition {
	// A create under the name of an existing operation fails with AlreadyExists. A warning about its key would mislead.
	if !p.Cache.HasSynced() || p.Cache.Operations.Get(asked.Namespace, asked.Name) != nil {
		return nil
	}
	o, service := asked.DeepCopy(), p.Cache.Services.Get(asked.Namespace, asked.Spec.ServiceRef.Name)
	if o.Spec.ServiceUID == "" {
		var namesake v1alpha1.Incarnation
		if service != nil {
			namesake.UID = service.UID
		}
		if o.Spec.ServiceUID = serviceUIDFor(p.Cache, o, namesake.UID); o.Spec.ServiceUID == "" {
			return failing(v1alpha1.ConditionReady, operation.NoService(o))
		}
	}
	if service != nil && service.UID != o.Spec.ServiceUID {
		service = nil
	}
	s := p.cachedScope(key{o.Namespace, v1alpha1.Incarnation{Name: o.Spec.ServiceRef.Name, UID: o.Spec.ServiceUID}}, service)
	in := s.predictedInputs()
	if operation.Restores(o) {
		p.predictRestore(ctx, s, o, &in)
	}
	// What cannot be read gives no warning.
	project, book, _ := p.bookOf(ctx, o.Namespace)
	in.Pruned, _ = p.Books.PrunedOperations(ctx, ledger.IdempotencyKey{Project: project, Service: o.Spec.ServiceUID, Key: o.Spec.IdempotencyKey})
	return failing(v1alpha1.ConditionReady, operation.Obstacles(o, in, book)...)
}

// cachedScope has a placement's cached records. It must not write, nor ask the connector, which runs only on the leader.
func (p Predictor) cachedScope(k key, service *v1alpha1.ManagedService) *scope {
	s := &scope{
		reconciler: &reconciler{Config: Config{Cache: p.Cache, Management: p.Management, HubNamespace: p.HubNamespace}},
		key:        k, State: placement.State{Service: service, Now: time.Now()},
	}
	name := disposition.Name(k.ID.UID)
	// The key can have the UID of another Project's service.
	if d := p.Cache.Dispositions.Get(p.HubNamespace, name); d != nil && keyOfPlacement(d) == k {
		s.Disposition, s.Deployment, s.Plane = d, p.Cache.Deployments.Get(p.HubNamespace, name), p.Cache.Planes.Get("", d.Spec.DataPlane)
	}
	if s.Plane != nil {
		s.Profile = p.Cache.Profiles.Get("", s.Plane.Status.Registration.ProviderProfile)
	}
	return s
}

// predictedInputs assume the best of the cluster, as far as its plane's stored conditions allow.
func (s *scope) predictedInputs() operation.Inputs {
	in := operation.InputsOf(s.State, s.plan(), observed.Present)
	in.Operations = s.cachedOperations()
	if in.Deployment != nil {
		// A prediction has no connection, so InputsOf has taken the cluster for unreachable.
		if s.Dispatched() && s.PlaneActive() && !s.PlaneFails(v1alpha1.ConditionConnectorHealthy) && !s.PlaneFails(v1alpha1.ConditionRunnerHeartbeatFresh) {
			in.Unavailable = nil
		}
		in.Expands = s.ProviderClass(in.Deployment.Configuration.Size.StorageClass).Expansion
	}
	return in
}

// predictRestore fills in as much of in.Restore as the caches tell.
func (p Predictor) predictRestore(ctx context.Context, s *scope, o *operation.Operation, in *operation.Inputs) {
	point, refused := backup.Choose(operation.RequestOf(o), s.cachedBackups(), s.backupSource, s.Now)
	if in.Restore.Refused = refused; refused != nil {
		return
	}
	if operation.ChangesService(o) {
		if in.Deployment != nil {
			_, in.Restore.Refused = operation.InPlaceSource(o, point, *in.Deployment)
		}
		return
	}
	plan := operation.TargetPlan(o, point.Record)
	if in.Plan == nil || o.Spec.Type == v1alpha1.OperationRestoreToNew {
		in.Plan = planNamed(p.Cache, plan)
	}
	target, refused := operation.Target(o, point, catalogOf(p.Cache, plan))
	if existing := p.Cache.Services.Get(o.Namespace, operation.AskedTarget(o).Name); existing != nil && existing.DeletionTimestamp == nil {
		refused = refusal.All(refused, refusal.New(v1alpha1.ReasonInvalidParameters, "A service named %s exists. Choose another spec.restore.target.name.", existing.Name))
	}
	if in.Restore.Refused = refused; refused != nil {
		return
	}
	// Among several clusters a restore takes its source's.
	switch refused = p.placementRefusal(ctx, target); {
	case refused == nil || refused.Reason == v1alpha1.ReasonClusterAmbiguous:
	case placement.RefusesAcceptance(refused):
		in.Restore.Refused = refused
	default:
		in.Restore.Waiting = refused
	}
}

// predictEdits tells what becomes of the operations that an edit of the size makes, and whether any edit's operation is then unfinished.
func (p Predictor) predictEdits(ctx context.Context, s *scope) (obstacles []*refusal.Refusal, outstanding bool) {
	in := s.predictedInputs()
	// The edit raises the generation after this has run.
	in.Service = s.Service.DeepCopy()
	in.Service.Generation++
	made := operation.ForEdits(in.Service, s.Deployment, in.Operations, in.Runner)
	if len(made) == 0 {
		return nil, slices.ContainsFunc(in.Operations, func(o *operation.Operation) bool { return operation.IsEdit(o) && !o.Status.Phase.Final() })
	}
	_, book, _ := p.bookOf(ctx, s.Namespace)
	for _, o := range made {
		obstacles = append(obstacles, operation.Obstacles(o, in, book)...)
	}
	return obstacles, true
}

// predictRevision tells what becomes of an edit of a placed service.
func (p Predictor) predictRevision(ctx context.Context, service *v1alpha1.ManagedService) []metav1.Condition {
	s := p.cachedScope(keyOf(service), service)
	if s.Deployment == nil || s.Plane == nil {
		return nil
	}
	current := s.Deployment.Spec
	obstacles, resizes := p.predictEdits(ctx, s)
	_, refused := deployment.Revise(current, service.Spec, current.Catalog, deployment.Storage{Expands: true}, s.Now)
	if resizes && deployment.FitsStatedSize(current, service.Spec, s.Now) {
		refused = nil
	}
	opens := deployment.RestartAt(current, service.Spec, s.Instance.Status, s.Now)
	if _, paths := deployment.WithoutRestart(current, service.Spec); refused == nil && len(paths) > 0 && !opens.IsZero() && !service.Spec.Maintenance.ApplyImmediately {
		refused = status.ParametersWait(paths, opens)
	}
	return failing(v1alpha1.ConditionReconciled, append(refused.Each(), obstacles...)...)
}

func failing(conditionType string, refusals ...*refusal.Refusal) (conditions []metav1.Condition) {
	for _, refused := range refusals {
		conditions = append(conditions, refused.Condition(conditionType, "", ""))
	}
	return conditions
}
