package postgresql

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

const phaseHealthy = "Cluster in healthy state"

// phases sorts the operator's phases, which are sentences, by how they start.
var phases = []struct {
	reason   protocol.Reason
	prefixes []string
}{
	{protocol.ReasonProvisioning, []string{"Setting up primary", "Creating a new replica", "Waiting for the instances"}},
	{protocol.ReasonFailingOver, []string{"Failing over", "Switchover in progress"}},
	{protocol.ReasonUpdating, []string{"Upgrading", "Cluster upgrade delayed", "Applying configuration", "Online upgrade", "Primary instance is being restarted"}},
	{protocol.ReasonDiskFull, []string{"Not enough disk space"}},
	{protocol.ReasonEngineStuck, []string{
		"Waiting for user action", "Cluster is unrecoverable", "Unable to create", "Invalid cluster definition",
		"Cluster has incomplete", "Cluster cannot",
	}},
}

// assess derives an engine's health from its Cluster and its read-write Service.
func assess(c *cluster, service protocol.Check) (protocol.Engine, []protocol.Note) {
	status := c.Status
	engine := protocol.Engine{UID: c.UID, Ready: readiness(c), Connectivity: service, ReadyInstances: status.ReadyInstances}
	engine.Version = descriptor.ImageVersion(status.Image)
	if ordinal, err := strconv.ParseUint(strings.TrimPrefix(status.CurrentPrimary, c.Name+"-"), 10, 16); err == nil {
		engine.Primary = int32(ordinal)
	}
	if service.OK && (status.CurrentPrimary == "" || status.ReadyInstances == 0) {
		engine.Connectivity = protocol.Failed(protocol.ReasonNoPrimary)
	}
	var notes []protocol.Note
	if !engine.Ready.OK && status.Phase != "" {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, "phase", strings.TrimSuffix(status.Phase+": "+status.PhaseReason, ": ")))
	}
	var cause condition
	if engine.Backup, cause = backupHealth(c); cause.Message != "" {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, cause.Type, cause.Message))
	}
	return engine, notes
}

func readiness(c *cluster) protocol.Check {
	status := c.Status
	switch {
	case c.DeletionTimestamp != nil:
		return protocol.Failed(protocol.ReasonEngineMissing)
	case c.Annotations["cnpg.io/hibernation"] == "on": // the phase stays healthy meanwhile
		return protocol.Failed(protocol.ReasonHibernated)
	case status.Phase == "":
		return protocol.Failed(protocol.ReasonProvisioning)
	case status.Phase != phaseHealthy:
		return protocol.Failed(phaseReason(status.Phase))
	// The status has no observed generation, so a healthy phase may be from
	// before the last change. Look for the change's effect.
	case status.Image != "" && status.Image != c.Spec.ImageName, status.ReadyInstances > c.Spec.Instances:
		return protocol.Failed(protocol.ReasonUpdating)
	case status.ReadyInstances < c.Spec.Instances:
		return protocol.Failed(protocol.ReasonEngineNotReady)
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
func backupHealth(c *cluster) (protocol.Check, condition) {
	archiving, last := c.condition("ContinuousArchiving"), c.condition("LastBackupSucceeded")
	switch {
	case !c.archives():
		return protocol.Failed(protocol.ReasonBackupDisabled), condition{}
	case archiving.Status == metav1.ConditionFalse:
		return protocol.Failed(protocol.ReasonArchivingFailing), archiving
	case archiving.Status != metav1.ConditionTrue:
		return protocol.Failed(protocol.ReasonArchivingPending), condition{}
	case last.Reason == "LastBackupFailed":
		return protocol.Failed(protocol.ReasonBackupFailing), last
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
