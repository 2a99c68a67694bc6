package operation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ServicePatience is how long an operation without a serviceUID waits for its service. A tool may apply the two in either order.
const ServicePatience = time.Minute

// SourceUID returns the service that a restore without a serviceUID reads from: the one whose backup it names, or else the one
// that has the name now, or else the last one that was backed up under it. records are the backups of all services of that name.
func SourceUID(o *Operation, namesake types.UID, records []*v1alpha1.ServiceBackup) types.UID {
	if definitions[o.Spec.Type].changesService() || len(records) == 0 {
		return namesake
	}
	request := RequestOf(o)
	if i := slices.IndexFunc(records, func(b *v1alpha1.ServiceBackup) bool {
		return b.Name == request.Ref.Name || request.ID != "" && (b.Name == request.ID || b.Status.Backup.ID == request.ID)
	}); i >= 0 {
		return records[i].Spec.ServiceUID
	}
	if namesake != "" {
		return namesake
	}
	return slices.MaxFunc(records, func(a, b *v1alpha1.ServiceBackup) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }).Spec.ServiceUID
}
