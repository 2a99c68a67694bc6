package postgresql

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	phaseHealthy    = "Cluster in healthy state"
	phaseSwitchover = "Switchover in progress"
)

var features = []protocol.Feature{protocol.FeaturePromote, protocol.FeatureRestart, protocol.FeatureHibernated, protocol.FeatureUpgrade}

// phases sorts the operator's phases, which are sentences, by how they start.
var phases = []struct {
	reason   protocol.Reason
	prefixes []string
}{
	{protocol.ReasonProvisioning, []string{"Setting up primary", "Creating a new replica", "Waiting for the instances"}},
	{protocol.ReasonFailingOver, []string{"Failing over", phaseSwitchover}},
	{protocol.ReasonUpdating, []string{"Upgrading", "Cluster upgrade delayed", "Applying configuration", "Online upgrade", "Primary instance is being restarted"}},
	{protocol.ReasonDiskFull, []string{"Not enough disk space"}},
	{protocol.ReasonEngineStuck, []string{
		"Waiting for user action", "Cluster is unrecoverable", "Unable to create", "Invalid cluster definition",
		"Cluster has incomplete", "Cluster cannot",
	}},
}

// failedRestores is how many attempts at a restore may fail before it counts as failing.
const failedRestores = 3

// observation is all that the adapter has read of an engine.
type observation struct {
	workload
	// samples are by the address of the instance's metrics endpoint.
	samples map[string]sample
	// service is about the read-write Service.
	service protocol.Check
	archive archive
	// database is nil if there is none.
	database *database
	// workerLost has the unscheduled instances whose volume was made for a worker that is now cordoned or gone.
	workerLost []string
}

// assess derives an engine's health.
func (o observation) assess() (protocol.Engine, []protocol.Note) {
	status := o.Status
	engine := protocol.Engine{
		UID: o.UID, Version: descriptor.ImageVersion(status.Image), ReadyInstances: status.ReadyInstances, Primary: o.ordinal(status.CurrentPrimary),
		Ready: o.readiness(), Connectivity: o.connectivity(), Replication: o.replication(), Drain: new(o.drain()),
		StorageBytes: o.smallestVolume(), Stranded: o.ordinal(o.strandedStandby()), Replacements: o.replacements(),
		Features: features, Standbys: o.standbys(), Promotion: o.promotionProgress(), Upgrade: o.upgradeProgress(), Restarted: o.restarted(),
	}
	if engine.Upgrade.Stage == protocol.UpgradeConverting {
		engine.Version = descriptor.ImageVersion(status.Data.Image)
	}
	for _, s := range o.samples {
		engine.UsedPercent = max(engine.UsedPercent, percent(s.usedBytes, engine.StorageBytes))
	}
	var notes []protocol.Note
	if engine.Ready.Reason == protocol.ReasonExtensionFailing {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, "extension", o.database.failure()))
	} else if !engine.Ready.OK && status.Phase != "" && !o.stopped() {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, "phase", strings.TrimSuffix(status.Phase+": "+status.PhaseReason, ": ")))
	}
	var cause condition
	if engine.Backup, cause = o.backupHealth(); cause.Message != "" {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, cause.Type, cause.Message))
	}
	return engine, notes
}

func (o observation) primarySample() sample { return o.samples[metricsAddress(o.primary())] }

func (o observation) readiness() protocol.Check {
	switch {
	case o.DeletionTimestamp != nil:
		return protocol.Failed(protocol.ReasonEngineMissing)
	case o.upgrading():
		return protocol.Failed(protocol.ReasonUpgrading)
	case o.stopped(): // the phase stays healthy meanwhile
		return protocol.Failed(protocol.ReasonHibernated)
	case o.restoreFailing():
		return protocol.Failed(protocol.ReasonRestoreFailing)
	case o.Status.Phase == "":
		return protocol.Failed(protocol.ReasonProvisioning)
	case o.strandedStandby() != "":
		return protocol.Failed(protocol.ReasonStandbyStranded)
	case o.Status.Phase != phaseHealthy:
		return protocol.Failed(o.activity())
	// The status has no observed generation, so a healthy phase may be from before the last change. Look for the change's effect.
	case o.updating():
		return protocol.Failed(protocol.ReasonUpdating)
	case !o.settled() && o.connectivity().OK:
		return protocol.Failed(protocol.ReasonStandbyDown)
	case !o.settled():
		return protocol.Failed(protocol.ReasonEngineNotReady)
	}
	return o.extensionHealth()
}

// asleep is stopped, but not for an upgrade.
func (o observation) asleep() bool { return o.stopped() && !o.upgrading() }

// restoreFailing is only for an engine that has never had a primary. The hub relies on that: it lets such an engine's volumes go without a backup.
func (o observation) restoreFailing() bool {
	return o.Spec.Bootstrap.Recovery != nil && o.Status.CurrentPrimary == "" &&
		slices.ContainsFunc(o.jobs, func(job batchv1.Job) bool { return job.Status.Failed >= failedRestores })
}

// activity sorts an unhealthy phase. The operator goes on saying that it fails over until the former
// primary is back, and it waits for an instance in the same words whether that is new or lost.
func (o observation) activity() protocol.Reason {
	reason, primary := phaseReason(o.Status.Phase), o.primarySample()
	takesWrites := o.connectivity().OK && (!primary.awaitsStandbys || primary.synchronousStandbys > 0)
	lost := func(pod corev1.Pod) bool {
		return !isReady(&pod) && o.readAt.Sub(pod.CreationTimestamp.Time) > startPatience
	}
	switch waits := reason == protocol.ReasonProvisioning || reason == protocol.ReasonUpdating; {
	case reason == protocol.ReasonFailingOver && takesWrites:
		return protocol.ReasonStandbyDown
	case waits && slices.ContainsFunc(o.instances, func(pod corev1.Pod) bool { return o.notStarting(&pod) }):
		return protocol.ReasonNotStarting
	case reason == protocol.ReasonProvisioning && takesWrites && !o.updating() && slices.ContainsFunc(o.instances, lost):
		return protocol.ReasonStandbyDown
	}
	return reason
}

func (o observation) updating() bool {
	for _, s := range o.samples {
		if s.pendingRestart {
			return true
		}
	}
	return o.Status.Image != "" && o.Status.Image != o.Spec.ImageName || o.Status.ReadyInstances > o.Spec.Instances || o.lagsBehind(o.cluster) ||
		o.restarting() || o.hibernated() || o.waking()
}

func (o observation) connectivity() protocol.Check {
	switch primary := o.primarySample(); {
	case o.asleep():
		return protocol.Failed(protocol.ReasonHibernated)
	case !o.service.OK:
		return o.service
	case o.primary() == nil || primary.standby:
		return protocol.Failed(protocol.ReasonNoPrimary)
	case !primary.answered:
		return protocol.Failed(protocol.ReasonPrimaryUnreachable)
	case !primary.up:
		return protocol.Failed(protocol.ReasonConnectionsRefused)
	}
	return protocol.Passed()
}

// replication is nil if the primary is up and has not run the query.
func (o observation) replication() *protocol.Check {
	asked, primary := o.Spec.PostgreSQL.Synchronous, o.primarySample()
	switch connectivity := o.connectivity(); {
	case asked == nil:
		return new(protocol.Failed(protocol.ReasonNoSynchronousStandby))
	case !connectivity.OK:
		return &connectivity
	case !primary.queried:
		return nil
	case primary.synchronousStandbys < asked.Number:
		return new(protocol.Failed(protocol.ReasonNoSynchronousStandby))
	}
	return new(protocol.Passed())
}

// drain follows the operator's disruption budget, which lets no primary be evicted, nor a standby while another is down.
func (o observation) drain() protocol.Check {
	switch {
	case !ptr.Deref(o.Spec.EnablePDB, true):
		return protocol.Passed()
	// Nothing holds a drain up, and nothing moves the volumes.
	case o.asleep():
		return protocol.Failed(protocol.ReasonHibernated)
	case o.Spec.Instances == 1:
		return protocol.Failed(protocol.ReasonOnlyCopy)
	case o.readyPods() < o.Spec.Instances:
		return protocol.Failed(protocol.ReasonStandbyDown)
	}
	return protocol.Passed()
}

func phaseReason(phase string) protocol.Reason {
	for _, known := range phases {
		for _, prefix := range known.prefixes {
			if strings.HasPrefix(phase, prefix) {
				return known.reason
			}
		}
	}
	return protocol.ReasonEngineNotReady
}

// backupHealth also returns the condition that explains a failure. It looks at
// the spec first: with no store, the operator calls skipped archiving a success.
func (o observation) backupHealth() (protocol.Check, condition) {
	archiving, last := o.condition("ContinuousArchiving"), o.condition("LastBackupSucceeded")
	restorable := slices.ContainsFunc(o.archive.sinceBreak(), func(b *backup) bool { return b.phaseGiven(o.primarySample()) == protocol.BackupCompleted })
	switch {
	case !o.archives():
		return protocol.Failed(protocol.ReasonBackupDisabled), condition{}
	case o.asleep():
		return protocol.Failed(protocol.ReasonHibernated), condition{}
	case archiving.Status == metav1.ConditionFalse:
		return protocol.Failed(protocol.ReasonArchivingFailing), archiving
	case archiving.Status != metav1.ConditionTrue:
		return protocol.Failed(protocol.ReasonArchivingPending), condition{}
	case last.Reason == "LastBackupFailed":
		return protocol.Failed(protocol.ReasonBackupFailing), last
	case !restorable:
		return protocol.Failed(protocol.ReasonBaseBackupPending), condition{}
	}
	return protocol.Passed(), condition{}
}

func (c *cluster) archives() bool {
	return (c.Spec.Backup != nil && c.Spec.Backup.Store != nil) || c.usesPlugin()
}

func (c *cluster) condition(conditionType string) condition {
	for _, candidate := range c.Status.Conditions {
		if candidate.Type == conditionType {
			return candidate
		}
	}
	return condition{}
}
