package services

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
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
	client, spec, name := s.api.ServiceBackups(s.Namespace), s.Deployment.Spec, backup.Name(s.ID, published.Key)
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
		backup.SetRestorable(record, backupSource(s), s.Now)
		_, err = client.Create(ctx, record, metav1.CreateOptions{})
		return err == nil, err
	}
	if own := stored.Spec.ServiceUID == s.ID.UID; !own || backup.Finished(stored.Status) {
		return own, nil
	}
	return true, apiresult.IgnoreNotFound(apiresult.Update(ctx, &stored, client.UpdateStatus, func(b *v1alpha1.ServiceBackup) {
		backup.Advance(&b.Status, published, backup.Retention(spec), s.Now)
		backup.SetRestorable(b, backupSource(s), s.Now)
	}))
}

// refreshBackups deletes expired and surplus records, keeps the condition Restorable of the others current, and returns the
// newest completed one. It runs after the instruction is sent, so that a slow webhook on these records cannot delay that.
func refreshBackups(ctx context.Context, s *scope) *v1alpha1.BackupSummary {
	records := slices.DeleteFunc(s.Cache.Backups.By(controller.ByService, string(s.ID.UID)), func(b *v1alpha1.ServiceBackup) bool {
		return b.Namespace != s.Namespace || b.Spec.ServiceRef.Name != s.ID.Name
	})
	if len(records) == 0 {
		return nil
	}
	client, source := s.api.ServiceBackups(s.Namespace), backupSource(s)
	surplus := backup.Surplus(records, s.Cache.Backups.By(controller.ByNamespace, s.Namespace))
	for _, record := range records {
		if backup.Expired(record.Status, s.Now) || slices.Contains(surplus, record) {
			s.postpone(apiresult.IgnoreNotFound(client.Delete(ctx, record.Name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion))))
			continue
		}
		s.postpone(apiresult.IgnoreNotFound(apiresult.Update(ctx, &record, client.UpdateStatus, func(b *v1alpha1.ServiceBackup) {
			if why := whyUnfinishable(s, b); why != "" {
				backup.Fail(&b.Status, why, s.Now)
			}
			if s.Deployment != nil {
				backup.Follow(b, s.Deployment.Spec)
			}
			backup.SetRestorable(b, source, s.Now)
		})))
		if until := record.Status.Recovery.RetainUntil; until != nil {
			s.requeueIn(until.Sub(s.Now))
		}
	}
	return backup.Newest(records)
}

// whyUnfinishable is empty for a finished backup, and while the hub may still see the backup finish.
func whyUnfinishable(s *scope, record *v1alpha1.ServiceBackup) string {
	publication := s.Instance.Status.Publication
	isRecord := func(b protocol.PublishedBackup) bool { return backup.Name(s.ID, b.Key) == record.Name }
	switch {
	case backup.Finished(record.Status):
		return ""
	case !s.Active():
		return "The placement ended before the backup had finished."
	case publication != nil && !slices.ContainsFunc(publication.Backups, isRecord):
		return "The backup was removed from the cluster before it had finished."
	default:
		return ""
	}
}

// backupSource describes what has become of the service, its cluster and its bucket claim.
func backupSource(s *scope) backup.Source {
	source := backup.Source{Disposition: s.Disposition}
	if s.Disposition != nil {
		source.Plane = s.Cache.Planes.Get("", s.Disposition.Spec.DataPlane)
		source.Cluster = s.Management.Bound(s.Namespace, s.Disposition.Spec.Binding)
	}
	if plan := s.plan(); plan != nil {
		claim, presence := s.Management.BucketClaim(s.Namespace, plan.Backup.ObjectBucketClaimName)
		source.ClaimCreated, source.Claim = claim.Created, presence
	}
	return source
}
