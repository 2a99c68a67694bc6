package backup

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ArchivesOf describes what a destroyed instance has left in the bucket. publication is the runner's last, or nil.
func ArchivesOf(d *v1alpha1.ServiceDeployment, publication *protocol.Publication, now time.Time) accounting.ExpiringArchives {
	spec, notBefore := d.Spec, now
	unrecorded := func(b protocol.PublishedBackup) bool {
		return b.Phase != protocol.BackupFailed && !slices.Contains(d.Status.AcknowledgedBackups, string(b.Key))
	}
	if publication == nil || slices.ContainsFunc(publication.Backups, unrecorded) {
		notBefore = now.Add(Retention(spec))
	}
	store := spec.Catalog.Plan.Backup
	return accounting.ExpiringArchives{
		Project: spec.Project, Instance: deployment.Origin(spec), DataPlane: spec.DataPlane,
		Endpoint: store.ObjectStoreEndpoint, Bucket: spec.Bucket, BucketClaim: v1alpha1.Incarnation{Name: store.ObjectBucketClaimName, UID: spec.BucketClaimUID},
		Names: deployment.ArchiveNames(spec), NotBefore: metav1.Time{Time: notBefore},
	}
}

// RemovableAt is when the retention of the last backup in the archives ends.
func RemovableAt(archives accounting.ExpiringArchives, records []*v1alpha1.ServiceBackup) time.Time {
	at := archives.NotBefore.Time
	for _, record := range NewestFirst(records) {
		if until := record.Status.Recovery.RetainUntil; record.Spec.InstanceUID() == archives.Instance.UID && until != nil && until.After(at) {
			at = until.Time
		}
	}
	return at
}

// BeingRead reports whether a restore reads the archives, or may be about to. The lists are those of their Project.
func BeingRead(archives accounting.ExpiringArchives, operations []v1alpha1.ServiceOperation, services []v1alpha1.ManagedService) bool {
	unfinished := func(o v1alpha1.ServiceOperation) bool {
		restores := o.Spec.Type == v1alpha1.OperationRestoreToNew || o.Spec.Type == v1alpha1.OperationVerifyBackup
		return restores && o.Spec.ServiceRef.Name == archives.Instance.Name && !o.Status.Phase.Final()
	}
	// A target goes on trying after its operation has failed.
	unopened := func(s v1alpha1.ManagedService) bool {
		if s.Spec.RestoreFrom == nil || s.Status.LastBackup != nil || meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionEngineReady) {
			return false
		}
		_, name := deployment.SplitArchivePath(s.Spec.RestoreFrom.ArchivePath)
		return slices.Contains(archives.Names, name)
	}
	return slices.ContainsFunc(operations, unfinished) || slices.ContainsFunc(services, unopened)
}
