package family

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Backups describes a family's backups.
type Backups struct {
	// Format names the layout of the archive, for whoever restores it by hand.
	Format string
	// ID matches the ID of a backup. The ID comes from the tenant cluster and
	// is shown to the Project, so the pattern must leave no room for words.
	ID *regexp.Regexp
	// Record, if set, copies into a backup's record the parameters that a restore must repeat.
	// It is called again with each later version of the service's parameters.
	Record func(parameters.Values, *v1alpha1.BackupRecovery)
	// Restore, if set, returns the parameters of a restore's target. A conflict
	// is a message that says why the asked ones do not fit the backup. toTime means that the archive is replayed past the backup's end.
	Restore func(asked parameters.Values, backup v1alpha1.BackupRecovery, toTime bool) (target *runtime.RawExtension, conflict string)
}

func (b Backups) idOrEmpty(id string) string {
	if b.ID == nil || !b.ID.MatchString(id) {
		return ""
	}
	return id
}

// Publish returns the publication of an instance's backups. A completed backup
// whose ID is not of the family's format cannot be restored, and is listed as failed.
func (d Descriptor) Publish(backups []protocol.PublishedBackup) *protocol.Publication {
	backups = slices.Clone(backups)
	for i := range backups {
		backups[i].ID = d.Backups.idOrEmpty(backups[i].ID)
	}
	return protocol.NewPublication(backups)
}

// Sanitize returns a runner's record without the roles and backup IDs that the family does not have.
// The protocol's parser knows no family, so any identifier passes it. The hub reads a record only through this.
func (d Descriptor) Sanitize(status protocol.InstanceStatus) protocol.InstanceStatus {
	status.Credentials = slices.DeleteFunc(slices.Clone(status.Credentials), func(c protocol.Credential) bool {
		return !slices.ContainsFunc(d.Roles, func(role Role) bool { return role.Name == c.Role })
	})
	if reported := status.Publication; reported != nil {
		status.Publication = d.Publish(reported.Backups)
		status.Publication.Closed = reported.Closed
	}
	if status.Receipt != nil {
		status.Receipt = new(*status.Receipt)
		status.Receipt.FinalBackupID = d.Backups.idOrEmpty(status.Receipt.FinalBackupID)
	}
	return status
}
