package monitoring

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var (
	servicesPlaced  = describe("placed_services", "Services that were placed and are not being deleted, by whether they are Ready.", "ready")
	servicesUnready = describe("unready_services", "Services that should be running and are not Ready.")
	longestUnready  = describe("longest_unready_seconds", "The longest time for which one of the unready services has not been Ready; 0 if there is none.")
	failingBackups  = describe("services_with_failing_backups", "Services that should be running and whose backups fail, by the reason of BackupReady.", "reason")
)

// backupFailures are the reasons of BackupReady=False that do not end by themselves, and that nobody chose.
var backupFailures = []string{
	string(protocol.ReasonArchivingFailing), string(protocol.ReasonBackupFailing),
	v1alpha1.ReasonBackupStoreUnreachable, v1alpha1.ReasonBucketClaimMissing, v1alpha1.ReasonVerificationFailed,
}

// serviceCounts sums up the health of services.
type serviceCounts struct {
	placed, ready, unready int
	longestUnready         time.Duration
	failingBackups         map[string]int
}

func countServices(services []*v1alpha1.ManagedService, now time.Time) serviceCounts {
	counts := serviceCounts{failingBackups: map[string]int{}}
	for _, s := range services {
		if s.Status.DataPlane == "" || s.DeletionTimestamp != nil {
			continue
		}
		counts.placed++
		ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionReady)
		switch {
		case ready == nil:
			continue
		case ready.Status == metav1.ConditionTrue:
			counts.ready++
		case !shouldRun(s, *ready):
			continue
		default:
			counts.unready++
			counts.longestUnready = max(counts.longestUnready, now.Sub(ready.LastTransitionTime.Time))
		}
		if backup := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionBackupReady); backup != nil && slices.Contains(backupFailures, backup.Reason) {
			counts.failingBackups[backup.Reason]++
		}
	}
	return counts
}

// shouldRun is false for a service that was stopped on purpose, that the hub no longer manages, or that only tries out a backup.
func shouldRun(s *v1alpha1.ManagedService, ready metav1.Condition) bool {
	// The phase of a hibernated service is Degraded while its plane is.
	hibernated := s.Status.Phase == v1alpha1.ServiceHibernated || s.Status.EngineDetails["hibernated"] == "true"
	return !hibernated && ready.Reason != v1alpha1.ReasonDataPlaneRetired && !s.Spec.Scratch()
}

func (c Collector) collectServices(out sink, now time.Time) {
	counts := countServices(c.Cache.Services.List(), now)
	out.gauge(servicesPlaced, float64(counts.ready), "true")
	out.gauge(servicesPlaced, float64(counts.placed-counts.ready), "false")
	out.gauge(servicesUnready, float64(counts.unready))
	out.gauge(longestUnready, counts.longestUnready.Seconds())
	for _, reason := range backupFailures {
		out.gauge(failingBackups, float64(counts.failingBackups[reason]), reason)
	}
}
