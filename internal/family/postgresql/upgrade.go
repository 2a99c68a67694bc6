package postgresql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The operator runs pg_upgrade when a Cluster gets an image of a higher major version. It leaves the archive to its user, and
// a primary archives its last WAL as it stops. So the adapter hibernates the Cluster first, and then changes the image and the
// archive in one write. No instance ever runs with the other version's archive, not even after a failure or without a runner.

const (
	// upgradeAnnotation is the operation and its stage, as in <UID>/Converting. It is written together with what the stage means.
	upgradeAnnotation = "services.kube-dc.com/major-upgrade"
	upgradeJobRole    = "major-upgrade"
	// failureLines of a failed job's log hold pg_upgrade's reason.
	failureLines = 40
)

func (c *cluster) upgradeProgress() protocol.UpgradeProgress {
	operation, stage, _ := strings.Cut(c.Annotations[upgradeAnnotation], "/")
	return protocol.UpgradeProgress{Operation: types.UID(operation), Stage: protocol.UpgradeStage(stage)}
}

// stageOf is empty for an upgrade that has not started. Both c and asked may be nil.
func (c *cluster) stageOf(asked *protocol.Upgrade) protocol.UpgradeStage {
	if c == nil || asked == nil || c.upgradeProgress().Operation != asked.Operation {
		return ""
	}
	return c.upgradeProgress().Stage
}

// upgrading means that the instances are stopped, or stopping, for an upgrade.
func (c *cluster) upgrading() bool {
	stage := c.upgradeProgress().Stage
	return stage == protocol.UpgradeStopping || stage == protocol.UpgradeConverting
}

// atStage returns the revision as it describes the engine at a stage of its upgrade.
func atStage(i protocol.Instruction, stage protocol.UpgradeStage) protocol.Instruction {
	if stage == protocol.UpgradeConverting || stage == protocol.UpgradeDone {
		return i.Upgraded()
	}
	i.Hibernated = i.Hibernated || stage == protocol.UpgradeStopping
	return i
}

func markStage(c *cluster, asked *protocol.Upgrade, stage protocol.UpgradeStage) {
	if stage != "" {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, upgradeAnnotation, string(asked.Operation)+"/"+string(stage))
	}
}

// checkMajor refuses a revision that knows nothing of an upgrade. It would make the new version write to the old one's archive.
func (c *cluster) checkMajor(i protocol.Instruction) error {
	stage := c.stageOf(i.Upgrade)
	major, err := strconv.Atoi(family.TaggedVersion(atStage(i, stage).Image, 1))
	if err == nil && major < c.Status.Data.Major || stage == "" && c.upgradeProgress().Stage == protocol.UpgradeConverting {
		return &family.Problem{Reason: protocol.ReasonEngineChanged, Detail: "the data has been converted to a higher major version than the revision's, or is being"}
	}
	return nil
}

// nextStage has every transition of an upgrade. None leads back, so pg_upgrade runs once.
func (w workload) nextStage(asked *protocol.Upgrade) protocol.UpgradeStage {
	switch stage := w.stageOf(asked); {
	case stage == "" && !asked.Withdrawn:
		return protocol.UpgradeStopping
	case stage == protocol.UpgradeStopping && asked.Withdrawn:
		return protocol.UpgradeReverted
	case stage == protocol.UpgradeStopping && w.stopped():
		return protocol.UpgradeConverting
	case stage == protocol.UpgradeConverting && strconv.Itoa(w.Status.Data.Major) == asked.EngineVersion:
		return protocol.UpgradeDone
	case stage == protocol.UpgradeConverting && w.conversionFailed():
		return protocol.UpgradeReverted
	default:
		return stage
	}
}

// conversionFailed also counts a job that cannot start, as for want of its image. It never counts one that runs.
func (w workload) conversionFailed() bool {
	return slices.ContainsFunc(w.jobs, func(job batchv1.Job) bool { return job.Labels[jobRoleLabel] == upgradeJobRole && job.Status.Failed > 0 }) ||
		slices.ContainsFunc(w.jobPods, func(pod corev1.Pod) bool {
			return pod.Labels[jobRoleLabel] == upgradeJobRole && isStuck(&pod) && w.readAt.Sub(pod.CreationTimestamp.Time) > startPatience
		})
}

// advanceUpgrade takes the upgrade one stage further, if it can. applied is the Cluster as written since w was read.
func (a *adapter) advanceUpgrade(ctx context.Context, instruction protocol.Instruction, w workload, applied *cluster) error {
	stage, next := w.stageOf(instruction.Upgrade), w.nextStage(instruction.Upgrade)
	switch {
	case next == stage:
		return nil
	case next == protocol.UpgradeDone:
		// The hub takes each backup that is published from now on for one of the new version.
		if err := a.forgetBackups(ctx, instruction.Instance); err != nil {
			return err
		}
	case stage == protocol.UpgradeConverting:
		a.logFailedConversion(ctx, w)
	}
	desired, err := a.desiredCluster(ctx, instruction, next, w)
	if err != nil {
		return err
	}
	desired.ResourceVersion = applied.ResourceVersion
	klog.InfoS("Moving a major upgrade on", "namespace", w.Namespace, "stage", next)
	_, err = a.applyCluster(ctx, desired)
	return err
}

// logFailedConversion keeps the cause in the runner's log, because the operator deletes the job when the old image returns.
func (a *adapter) logFailedConversion(ctx context.Context, w workload) {
	for _, pod := range w.jobPods {
		options := &corev1.PodLogOptions{Container: upgradeJobRole, TailLines: new(int64(failureLines)), LimitBytes: new(int64(64 << 10))}
		output, err := a.kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		if trouble := family.PodTrouble(&pod.Status); trouble != nil {
			err = trouble
		}
		klog.ErrorS(err, "A major upgrade has failed", "pod", klog.KObj(&pod), "output", string(output))
	}
}
