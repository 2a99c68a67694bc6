package backup

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The tenant controls the runner, and can make it publish any number of backups. These limits bound what the hub stores.
const (
	maxServiceRecords = 1000
	maxProjectRecords = 10_000
)

// Share returns how many records each service may keep, given all of its Project's. In a full Project each service has an equal share.
func Share(project []*v1alpha1.ServiceBackup) int {
	if len(project) <= maxProjectRecords {
		return maxServiceRecords
	}
	services := sets.New[types.UID]()
	for _, record := range project {
		services.Insert(record.Spec.ServiceUID)
	}
	return min(maxServiceRecords, max(maxProjectRecords/services.Len(), 1))
}

// Surplus returns those of a service's records that must go so that limit are left: failed ones first, then the oldest.
func Surplus(own []*v1alpha1.ServiceBackup, limit int) []*v1alpha1.ServiceBackup {
	if len(own) <= limit {
		return nil
	}
	worth := func(b *v1alpha1.ServiceBackup) int {
		if b.Status.Backup.Phase == v1alpha1.BackupFailed {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(slices.Values(own), func(a, b *v1alpha1.ServiceBackup) int {
		return cmp.Or(worth(a)-worth(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})[:len(own)-limit]
}
