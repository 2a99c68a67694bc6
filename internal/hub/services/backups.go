package services

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// acknowledgeBackups writes a ServiceBackup for each backup that the runner publishes, and lists those in the deployment's status.
// It runs before the outcome is recorded, because the hub stops reading the runner's publication then.
func acknowledgeBackups(ctx context.Context, s *scope) error {
	publication := s.Instance.Status.Publication
	if !s.Active() || s.Deployment == nil || publication == nil {
		return nil
	}
	// Only the engine's state says which major version the published backups are of.
	if engine := s.Instance.Status.Engine; s.Deployment.Spec.Upgrade != nil && (engine == nil || engine.UID == "") {
		return nil
	}
	var acknowledged []string
	for _, published := range publication.Backups {
		known := slices.Contains(s.Deployment.Status.AcknowledgedBackups, string(published.Key))
		recorded, err := recordBackup(ctx, s, published, known)
		switch {
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsStoreReadError(err):
			s.postpone(err)
		case err != nil:
			return err
		}
		if recorded || known {
			acknowledged = append(acknowledged, string(published.Key))
		}
	}
	if slices.Equal(acknowledged, s.Deployment.Status.AcknowledgedBackups) {
		return nil
	}
	return s.updateDeploymentStatus(ctx, func(status *v1alpha1.ServiceDeploymentStatus) { status.AcknowledgedBackups = acknowledged })
}

// recordBackup creates or updates one record. A record that was acknowledged and is gone has been pruned, and is not created again.
func recordBackup(ctx context.Context, s *scope, published protocol.PublishedBackup, acknowledged bool) (recorded bool, err error) {
	client, spec := s.api.ServiceBackups(s.Namespace), s.Deployment.Spec
	name := backup.Name(deployment.Origin(spec), published.Key)
	stored := s.Cache.Backups.Get(s.Namespace, name)
	// An ending placement gets no second chance to update a record that the cache has yet to show.
	pruned := stored == nil && acknowledged && s.Running()
	if !pruned && (stored == nil || !backup.Finished(stored.Status)) {
		if stored, err = apiresult.Found(client.Get(ctx, name, metav1.GetOptions{})); err != nil {
			return false, err
		}
	}

	if stored == nil {
		record := backup.New(published, spec, s.Disposition.Spec, s.Now)
		if acknowledged || s.Service == nil || s.ProjectDeletedAt != nil || spec.Bucket == "" || backup.Expired(record.Status, s.Now) {
			return false, nil
		}
		if usage := s.Service.Status.Usage; usage != nil {
			record.Status.Recovery.UsedStorage = &usage.Storage.Used
		}
		followService(s, record, 0)
		backup.SetRestorable(record, s.backupSource(record), s.Now)
		_, err = client.Create(ctx, record, metav1.CreateOptions{})
		return err == nil, err
	}
	if own := stored.Spec.InstanceUID() == s.instanceUID(); !own || backup.Finished(stored.Status) {
		return own, nil
	}
	return true, apiresult.IgnoreNotFound(apiresult.Update(ctx, &stored, client.UpdateStatus, func(b *v1alpha1.ServiceBackup) {
		backup.Advance(&b.Status, published, backup.Retention(spec), s.Now)
		backup.SetRestorable(b, s.backupSource(b), s.Now)
	}))
}

// refreshBackups deletes expired and surplus records, and keeps the others current. It runs after the instruction is
// sent, so that a slow webhook on these records cannot delay that. An instance's newest placement looks after all its records.
func refreshBackups(ctx context.Context, s *scope) backup.Summary {
	records := s.cachedBackups()
	if len(records) == 0 || s.succeeded() {
		return backup.Summary{}
	}
	client, completed := s.api.ServiceBackups(s.Namespace), backup.NewestFirst(records)
	surplus := backup.Surplus(records, s.backupShare(s.Namespace))
	var kept []*v1alpha1.ServiceBackup
	for _, record := range records {
		if backup.Expired(record.Status, s.Now) || slices.Contains(surplus, record) {
			s.postpone(apiresult.IgnoreNotFound(client.Delete(ctx, record.Name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion))))
			continue
		}
		newer, current := slices.Index(completed, record), record
		// The summary does not wait for a write that fails.
		s.postpone(apiresult.IgnoreNotFound(apiresult.Update(ctx, &record, client.UpdateStatus, func(b *v1alpha1.ServiceBackup) {
			if why := whyUnfinishable(s, b); why != "" {
				backup.Fail(&b.Status, why, s.Now)
			}
			followService(s, b, newer)
			backup.SetRestorable(b, s.backupSource(b), s.Now)
			current = b
		})))
		if kept = append(kept, current); current.Status.Recovery.RetainUntil != nil {
			s.requeueIn(current.Status.Recovery.RetainUntil.Sub(s.Now))
		}
	}
	return backup.Summarize(kept)
}

// backupShare counts a Project's records once for all its services.
func (r *reconciler) backupShare(namespace string) int {
	// The entry is stored before the count begins, so a change during the count removes it.
	share, _ := r.backupShares.LoadOrStore(namespace, sync.OnceValue(func() int {
		return backup.Share(r.Cache.Backups.By(controller.ByNamespace, namespace))
	}))
	return share.(func() int)()
}

func (s *scope) cachedBackups() []*v1alpha1.ServiceBackup {
	return slices.DeleteFunc(s.Cache.Backups.By(controller.ByInstance, string(s.instanceUID())), func(b *v1alpha1.ServiceBackup) bool {
		return b.Namespace != s.Namespace || b.Spec.ServiceRef.Name != s.ID.Name
	})
}

// succeeded reports whether a later placement has adopted the instance.
func (s *scope) succeeded() bool {
	if s.Disposition != nil {
		return s.Disposition.Status.Outcome == v1alpha1.OutcomeAdopted
	}
	return s.placementOf(s.Namespace, s.ID.UID) != nil
}

// followService records what the service has done and archived since a backup. newer counts the backups after it.
func followService(s *scope, record *v1alpha1.ServiceBackup, newer int) {
	var recoverableTo time.Time
	if s.Deployment != nil {
		backup.Follow(record, s.Deployment.Spec)
	}
	if s.Deployment != nil && backup.Continues(record, s.Deployment.Spec) {
		if engine := s.Instance.Status.Engine; engine != nil && engine.RecoverableTo.Before(s.Now.Add(clockSkew)) {
			recoverableTo = engine.RecoverableTo
		}
		if s.Service != nil {
			record.Status.Recovery.AutoGrow = ptr.Deref(s.Service.Spec.Storage, v1alpha1.Storage{}).AutoGrow
		}
	}
	backup.ExtendWindow(record, recoverableTo, newer)
}

// whyUnfinishable is empty for a finished backup, and while the hub may still see the backup finish.
func whyUnfinishable(s *scope, record *v1alpha1.ServiceBackup) string {
	publication := s.Instance.Status.Publication
	isRecord := func(b protocol.PublishedBackup) bool {
		return backup.Name(deployment.Origin(s.Deployment.Spec), b.Key) == record.Name
	}
	switch {
	case backup.Finished(record.Status):
		return ""
	case !s.Active():
		return "The placement ended before the backup had finished."
	case s.Deployment != nil && publication != nil && !slices.ContainsFunc(publication.Backups, isRecord):
		return "The backup was removed from the cluster before it had finished."
	default:
		return ""
	}
}

// backupSource describes what has become of the instance that took a backup, and of the bucket claim that it went to.
func (s *scope) backupSource(record *v1alpha1.ServiceBackup) backup.Source {
	source := backup.Source{Disposition: s.Disposition}
	if s.Disposition == nil || s.succeeded() {
		source.Disposition = s.placementOf(s.Namespace, record.Spec.InstanceUID())
	}
	switch held, plan := record.Status.Recovery.BucketClaim, cmp.Or(s.plan(), planNamed(s.Cache, record.Spec.PlanName)); {
	case held != nil:
		source.ClaimName = held.Name
	case plan != nil:
		source.ClaimName = plan.Backup.ObjectBucketClaimName
	default:
		source.ClaimName = v1alpha1.DefaultBucketClaimName
	}
	claim, presence := s.Management.BucketClaim(s.Namespace, source.ClaimName)
	source.Claim, source.ClaimUID, source.ClaimCreated = presence, claim.UID, claim.Created
	return source
}
