package jobs

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Related are the objects that refer to a service.
type Related struct {
	Bindings []v1alpha1.ServiceBinding
	// Operations are newest first, with the unfinished ones ahead.
	Operations []v1alpha1.ServiceOperation
	// Backups are newest first. They include those of earlier services of the same name.
	Backups []v1alpha1.ServiceBackup
}

// RelatedTo reads the objects that refer to a service. Without its UID, it reads those of every service that has had its name.
func (p Project) RelatedTo(ctx context.Context, service *Service) (r Related, err error) {
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		r.Backups, err = p.Backups(ctx, service.Name)
		return err
	})
	reads.Go(func() error {
		bindings, err := p.Hub.ServiceBindings(p.Name).List(ctx, OfService(service.Name))
		if err == nil {
			r.Bindings = bindings.Items
		}
		return err
	})
	reads.Go(func() error {
		operations, err := p.Hub.ServiceOperations(p.Name).List(ctx, OfService(service.Name))
		if err == nil {
			r.Operations = slices.DeleteFunc(operations.Items, func(o v1alpha1.ServiceOperation) bool {
				return service.UID != "" && cmp.Or(o.Spec.ServiceUID, service.UID) != service.UID
			})
			slices.SortFunc(r.Operations, unfinishedAndNewestFirst)
		}
		return err
	})
	err = reads.Wait()
	return r, err
}

func unfinishedAndNewestFirst(a, b v1alpha1.ServiceOperation) int {
	if a.Status.Phase.Final() != b.Status.Phase.Final() {
		if a.Status.Phase.Final() {
			return 1
		}
		return -1
	}
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// SecretName is the name of the Secret that a binding delivers.
func SecretName(b v1alpha1.ServiceBinding) string { return cmp.Or(b.Spec.Delivery.SecretName, b.Name) }

// Endpoint is the name of the endpoint that a binding connects to.
func Endpoint(b v1alpha1.ServiceBinding) string {
	return cmp.Or(b.Spec.Delivery.EndpointName, v1alpha1.EndpointReadWrite)
}

// Version is the running release once the runner has reported it, and until then the major version. It is empty for a service that is not placed.
func Version(service *Service) string {
	if running := service.Status.EffectiveConfiguration; running != nil {
		return cmp.Or(service.Status.EngineDetails["version"], running.EngineVersion)
	}
	return ""
}

// CheckResult says how a condition bears on a service's health.
type CheckResult int

// The results of a check. CheckNoted is for a fact that is worth knowing, and no fault.
const (
	CheckPassed CheckResult = iota
	CheckFailed
	CheckPending
	CheckNoted
)

// A Check is a condition of a service, and what it means.
type Check struct {
	metav1.Condition
	Result CheckResult
}

// serviceChecks are the conditions that say something which Ready does not. The first is True when something is wrong.
var serviceChecks = []string{
	v1alpha1.ConditionStale, v1alpha1.ConditionEngineReady, v1alpha1.ConditionConnectivityReady, v1alpha1.ConditionReplicationReady, v1alpha1.ConditionStorageReady,
	v1alpha1.ConditionBackupReady, v1alpha1.ConditionReconciled, v1alpha1.ConditionSizeInSync,
}

// Reasons for which a condition is False although nothing is wrong, or only until the hub's work is done.
var (
	notedReasons   = []string{v1alpha1.ReasonNotReplicated, v1alpha1.ReasonSpecOvertaken, v1alpha1.ReasonAwaitingMaintenanceWindow, "BackupDisabled", "Hibernated"}
	pendingReasons = []string{v1alpha1.ReasonInProgress, "Applying", "Provisioning", "Updating", "Upgrading", "ReplacingEngine", "ArchivingPending", "BaseBackupPending"}
)

// ServiceChecks returns the checks of a placed service. Stale is among them only while it is True, and no other check passes then.
func ServiceChecks(service *Service) (checks []Check) {
	stale := Condition(service.Status.Conditions, v1alpha1.ConditionStale).Status == metav1.ConditionTrue
	for _, name := range serviceChecks {
		check := Check{Condition: Condition(service.Status.Conditions, name), Result: CheckFailed}
		switch {
		case check.Type == "" || name == v1alpha1.ConditionStale && !stale:
			continue
		case name == v1alpha1.ConditionStale:
		case check.Status == metav1.ConditionTrue && !stale:
			check.Result = CheckPassed
		case slices.Contains(notedReasons, check.Reason):
			check.Result = CheckNoted
		case check.Reason == "NoPrimary" && service.Status.Phase == v1alpha1.ServiceProvisioning, check.Status != metav1.ConditionFalse || slices.Contains(pendingReasons, check.Reason):
			check.Result = CheckPending
		}
		checks = append(checks, check)
	}
	return checks
}
