package services

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// acknowledgeBackups writes a ServiceBackup for each backup that the runner
// publishes. It comes before the outcome, after which nobody reads the publication.
func (s *pass) acknowledgeBackups(ctx context.Context) (err error) {
	publication := s.Instance.Status.Publication
	if !s.live() || s.Deployment == nil || publication == nil {
		return nil
	}
	var acknowledged []string
	for _, published := range publication.Backups {
		known := slices.Contains(s.Deployment.Status.AcknowledgedBackups, string(published.Key))
		recorded, err := s.recordBackup(ctx, published, known)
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
	if !slices.Equal(acknowledged, s.Deployment.Status.AcknowledgedBackups) {
		s.Deployment.Status.AcknowledgedBackups = acknowledged
		s.Deployment, err = s.deployments.UpdateStatus(ctx, s.Deployment, metav1.UpdateOptions{})
	}
	return err
}

// recordBackup does not bring back a record that was acknowledged and has been pruned.
func (s *pass) recordBackup(ctx context.Context, published protocol.PublishedBackup, acknowledged bool) (recorded bool, err error) {
	client, spec, name := s.Client.ServicesV1alpha1().ServiceBackups(s.Namespace), s.Deployment.Spec, backup.Name(s.ID, published.Key)
	stored := s.Cache.Backups.Get(s.Namespace, name)
	if stored == nil || !backup.Finished(stored.Status) {
		if stored, err = found(client.Get(ctx, name, metav1.GetOptions{})); err != nil {
			return false, err
		}
	}

	if stored == nil {
		record := backup.New(published, spec, s.Disposition.Spec, s.Now)
		if acknowledged || s.Service == nil || s.project.DeletedAt != nil || spec.Bucket == "" || backup.Expired(record.Status, s.Now) {
			return false, nil
		}
		backup.Judge(record, s.backupSource(), s.Now)
		_, err = client.Create(ctx, record, metav1.CreateOptions{})
		return err == nil, err
	}
	if stored.Spec.ServiceUID != s.ID.UID {
		return false, nil
	}
	next := stored.DeepCopy()
	if backup.Advance(&next.Status, published, backup.Retention(spec), s.Now); !equality.Semantic.DeepEqual(next.Status, stored.Status) {
		backup.Judge(next, s.backupSource(), s.Now)
		_, err = found(client.UpdateStatus(ctx, next, metav1.UpdateOptions{}))
	}
	return true, err
}

func (s *pass) backupSource() backup.Source {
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

// keepBackups keeps the records true, also after their service has gone, and prunes them.
func (s *pass) keepBackups(ctx context.Context) error {
	records := slices.DeleteFunc(s.Cache.Backups.By(controller.ByService, string(s.ID.UID)), func(b *v1alpha1.ServiceBackup) bool {
		return b.Namespace != s.Namespace || b.Spec.ServiceRef.Name != s.ID.Name
	})
	if s.LastBackup = backup.Newest(records); len(records) == 0 {
		return nil
	}
	client, source := s.Client.ServicesV1alpha1().ServiceBackups(s.Namespace), s.backupSource()
	surplus := backup.Surplus(records, s.Cache.Backups.By(controller.ByNamespace, s.Namespace))
	for _, record := range records {
		if backup.Expired(record.Status, s.Now) || slices.Contains(surplus, record) {
			s.postpone(apiresult.IgnoreNotFound(client.Delete(ctx, record.Name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion))))
			continue
		}
		next := record.DeepCopy()
		if why := s.whyUnfinishable(record); why != "" {
			backup.Fail(&next.Status, why, s.Now)
		}
		if backup.Judge(next, source, s.Now); !equality.Semantic.DeepEqual(next.Status, record.Status) {
			_, err := client.UpdateStatus(ctx, next, metav1.UpdateOptions{})
			s.postpone(apiresult.IgnoreNotFound(err))
		}
		if until := next.Status.Recovery.RetainUntil; until != nil {
			s.revisitIn(until.Sub(s.Now))
		}
	}
	return nil
}

// whyUnfinishable is empty while the hub may still see the backup finish.
func (s *pass) whyUnfinishable(record *v1alpha1.ServiceBackup) string {
	publication := s.Instance.Status.Publication
	isRecord := func(b protocol.PublishedBackup) bool { return backup.Name(s.ID, b.Key) == record.Name }
	switch {
	case backup.Finished(record.Status):
		return ""
	case !s.live():
		return "The placement ended before the backup had finished."
	case publication != nil && !slices.ContainsFunc(publication.Backups, isRecord):
		return "The backup was removed from the cluster before it had finished."
	default:
		return ""
	}
}

// adoptBackupMethod moves a service to its bundle's method when an operator lets it adopt the catalog.
func (s *pass) adoptBackupMethod(ctx context.Context) error {
	if !s.takesWork() || !wantsAdoption(s.Service) {
		return nil
	}
	next := s.Deployment.Spec
	bundle, err := found(s.Client.ServicesV1alpha1().ServiceFamilyBundles().Get(ctx, next.Catalog.Class.Family, metav1.GetOptions{}))
	if err != nil || bundle == nil {
		return err
	}
	next.BackupMethod = bundle.Spec.BackupMethod
	return s.amend(ctx, next)
}
