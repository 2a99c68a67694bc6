package status

import (
	"strings"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The commands run in the tenant cluster, where the details are. NS stands for the instance's namespace.
const (
	showPods    = "kubectl -n NS describe pods"
	showEngine  = "kubectl -n NS describe clusters.postgresql.cnpg.io"
	showLogs    = "kubectl -n NS logs -l cnpg.io/cluster --tail=50"
	showVolumes = "kubectl -n NS get pvc,pods"
	showBackups = "kubectl -n NS describe backups.postgresql.cnpg.io"
	showRunner  = "kubectl -n " + protocol.Namespace + " logs deployment/runner --tail=50"
	showCNPG    = "kubectl -n cnpg-system get pods"
	showSpace   = "kubectl describe namespace NS"
)

type advice struct {
	problem, command string
}

// adviceFor stands in for the cluster's own message, which the hub does not repeat.
var adviceFor = map[protocol.Reason]advice{
	protocol.ReasonProvisioning:           {"The instances are starting.", showPods},
	protocol.ReasonUpdating:               {"The instances are taking on a change.", showEngine},
	protocol.ReasonFailingOver:            {"Another instance is becoming the primary.", showEngine},
	protocol.ReasonHibernated:             {"The engine was put to sleep in the cluster.", showEngine},
	protocol.ReasonDiskFull:               {"A volume is full. Grow it with the operation ExpandStorage.", showVolumes},
	protocol.ReasonUnschedulable:          {"An instance finds no worker or no volume.", showPods},
	protocol.ReasonImagePullFailing:       {"A worker cannot pull the engine's image.", showPods},
	protocol.ReasonCrashLooping:           {"An instance keeps crashing.", showLogs},
	protocol.ReasonEngineStuck:            {"The engine's operator needs a person to step in.", showEngine},
	protocol.ReasonEngineNotReady:         {"The engine is not ready.", showEngine},
	protocol.ReasonServiceMissing:         {"The read-write Service does not exist.", showEngine},
	protocol.ReasonNoPrimary:              {"No primary is ready.", showPods},
	protocol.ReasonBackupDisabled:         {"Backups are not set up in the cluster yet.", showEngine},
	protocol.ReasonArchivingPending:       {"Archiving has not been confirmed yet.", showEngine},
	protocol.ReasonArchivingFailing:       {"Archiving fails, and the write-ahead log will fill the volumes. Check the bucket and its keys.", showLogs},
	protocol.ReasonBackupFailing:          {"The last backup failed.", showBackups},
	protocol.ReasonRestoreFailing:         {"The restore keeps failing. A targetTime must come before the last archived transaction.", showLogs},
	protocol.ReasonRestoreKeysMissing:     {"The source's recovery credential has not arrived. It comes only while the RestoreToNew runs.", showRunner},
	protocol.ReasonBackupAdmissionMissing: {"The restore waits for the data plane's condition BackupAdmissionReady.", showRunner},
	protocol.ReasonBackupPluginMissing:    {"The Barman Cloud plugin is not installed.", showCNPG},
	protocol.ReasonNamespaceConflict:      {"The instance's namespace exists and is not the runner's.", showSpace},
	protocol.ReasonNamespaceTerminating:   {"The instance's namespace is being deleted.", showSpace},
	protocol.ReasonNamespaceMissing:       {"The instance's namespace was deleted, and is not made again empty. Delete the service.", showSpace},
	protocol.ReasonEngineMissing:          {"The engine was deleted, and is not made again empty. Delete the service.", showVolumes},
	protocol.ReasonOperatorMissing:        {"The engine's operator is not installed.", showCNPG},
	protocol.ReasonWebhookUnreachable:     {"The engine's operator does not answer.", showCNPG},
	protocol.ReasonAdmissionDenied:        {"The cluster refused the engine's settings.", showRunner},
}

func (b *builder) explain(reason protocol.Reason) *refusal.Refusal {
	known, ok := adviceFor[reason]
	if !ok {
		known = advice{"The runner reports a problem.", showRunner}
	}
	return refusal.New(string(reason), "%s In cluster %s, run: %s",
		known.problem, b.status.Cluster, strings.ReplaceAll(known.command, "NS", b.status.InstanceNamespace))
}
