package status

import (
	"cmp"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The commands run in the tenant cluster, where the details are. explain fills in the names in braces.
const (
	showPods     = "kubectl -n {namespace} describe pods"
	showEngine   = "kubectl -n {namespace} describe {engine}"
	showLogs     = "kubectl -n {namespace} logs -l {pods} --tail=50"
	showVolumes  = "kubectl -n {namespace} get pvc,pods"
	showBackups  = "kubectl -n {namespace} describe {backups}"
	showRunner   = "kubectl -n " + protocol.Namespace + " logs deployment/runner --tail=50"
	showOperator = "kubectl -n {operator} get pods"
	stopPods     = "kubectl -n {namespace} delete pods -l {pods}"
	showSpace    = "kubectl describe namespace {namespace}"
)

type advice struct {
	problem, command string
}

// adviceFor takes the place of the cluster's own message, which the hub never repeats. A family may reword a problem.
var adviceFor = map[protocol.Reason]advice{
	protocol.ReasonProvisioning:       {"The instances are starting.", showPods},
	protocol.ReasonUpdating:           {"The instances are taking on a change.", showEngine},
	protocol.ReasonFailingOver:        {"Another instance is becoming the primary.", showEngine},
	protocol.ReasonHibernated:         {"Every instance is stopped, and the volumes are kept. After the operation Hibernate, the operation Resume starts them.", showEngine},
	protocol.ReasonUpgrading:          {"A MajorUpgrade is converting the data, and the service is down until that ends.", showLogs},
	protocol.ReasonExtensionFailing:   {"An extension cannot be installed. Remove it from spec.parameters.extensions, or move to an image that has it.", showRunner},
	protocol.ReasonDiskFull:           {"A volume is full. Grow it with the operation ExpandStorage.", showVolumes},
	protocol.ReasonUnschedulable:      {"An instance finds no worker or no volume. Add workers, or ask for less with the operation Resize or Scale.", showPods},
	protocol.ReasonImagePullFailing:   {"A worker cannot pull the engine's image. After a MinorUpgrade, another one goes back to the last image.", showPods},
	protocol.ReasonCrashLooping:       {"An instance keeps crashing. If it has too little memory, give it more with the operation Resize.", showLogs},
	protocol.ReasonNotStarting:        {"An instance is taking over a minute to start. It may be recovering. If it has too little memory or CPU, give it more with the operation Resize.", showLogs},
	protocol.ReasonEngineStuck:        {"The engine's operator needs a person to step in.", showEngine},
	protocol.ReasonEngineNotReady:     {"The engine is not ready.", showEngine},
	protocol.ReasonServiceMissing:     {"The read-write Service does not exist.", showEngine},
	protocol.ReasonNoPrimary:          {"No primary is ready.", showPods},
	protocol.ReasonPrimaryUnreachable: {"The primary does not answer.", showPods},
	protocol.ReasonConnectionsRefused: {"The primary refuses new connections.", showLogs},
	protocol.ReasonStandbyDown:        {"The primary takes writes, and another instance is down.", showPods},
	protocol.ReasonStandbyStranded: {"A standby's volume is tied to a worker that is cordoned or gone. " +
		"Bring that worker back, or let another copy take the place of that one.", showPods},
	protocol.ReasonOnlyCopy: {"A drain of the instance's worker is blocked, because that worker holds the only copy of the data. " +
		"To replace the worker, stop the writes, take a Backup, cordon the worker, move to a new service with RestoreToNew, and delete this one under the policy Delete. " +
		"To restart the worker and keep its disk, stop the instance during the drain; it is down until the worker is uncordoned.", stopPods},
	protocol.ReasonBaseBackupPending:      {"No base backup has completed since archiving began. One is under way.", showBackups},
	protocol.ReasonBackupDisabled:         {"Backups are not set up in the cluster yet.", showEngine},
	protocol.ReasonArchivingPending:       {"Archiving has not been confirmed yet.", showEngine},
	protocol.ReasonArchivingFailing:       {"Archiving fails. Check the bucket and its keys.", showLogs},
	protocol.ReasonBackupFailing:          {"The last backup failed.", showBackups},
	protocol.ReasonRestoreFailing:         {"The restore keeps failing.", showLogs},
	protocol.ReasonRestoreKeysMissing:     {"The keys of the backup's bucket have not arrived. They come from the Project's bucket claim, which must be the one that held the backup.", showRunner},
	protocol.ReasonReplacingEngine:        {"A RestoreInPlace is removing the old engine. A pod on a worker that is down holds that up until the worker's Node is deleted.", showVolumes},
	protocol.ReasonEngineChanged:          {"The engine in the cluster is not the one that the hub knows, and is left as it is.", showEngine},
	protocol.ReasonBackupAdmissionMissing: {"The restore waits for the data plane's condition BackupAdmissionReady.", showRunner},
	protocol.ReasonBackupPluginMissing:    {"The operator's backup plugin is not installed.", showOperator},
	protocol.ReasonNamespaceConflict:      {"The instance's namespace exists and is not the runner's.", showSpace},
	protocol.ReasonNamespaceTerminating:   {"The instance's namespace is being deleted.", showSpace},
	protocol.ReasonNamespaceMissing:       {"The instance's namespace was deleted, and is not made again empty. Delete the service.", showSpace},
	protocol.ReasonEngineMissing:          {"The engine was deleted, and is not made again empty. Bring it back with the operation RestoreInPlace, or delete the service.", showVolumes},
	protocol.ReasonOperatorMissing:        {"The engine's operator is not installed.", showOperator},
	protocol.ReasonWebhookUnreachable:     {"The engine's operator does not answer.", showOperator},
	protocol.ReasonAdmissionDenied:        {"The cluster refused the engine's settings.", showRunner},
}

func (b *builder) explain(reason protocol.Reason) *refusal.Refusal {
	known := cmp.Or(adviceFor[reason], advice{"The runner reports a problem.", showRunner})
	known.problem = cmp.Or(b.family().Advice.Problems[reason], known.problem)
	if reason == protocol.ReasonStandbyStranded {
		known.command = cmp.Or(b.family().Advice.ReplaceStandby, known.command)
	}
	return b.advise(reason, known)
}

func (b *builder) advise(reason protocol.Reason, a advice) *refusal.Refusal {
	f, stranded := b.family(), ptr.Deref(b.Instance.Status.Engine, protocol.Engine{}).Stranded
	command := strings.NewReplacer("{namespace}", b.status.InstanceNamespace, "{operator}", f.OperatorNamespace,
		"{engine}", f.Advice.EngineResource, "{backups}", f.Advice.BackupResource, "{pods}", f.Advice.PodSelector,
		"{member}", deployment.Instance(b.Deployment.Spec, b.Disposition.Spec).MemberName(stranded)).Replace(a.command)
	return refusal.New(string(reason), "%s In cluster %s, run: %s", a.problem, b.status.Cluster, command)
}

func (b *builder) family() family.Descriptor {
	return deployment.Family(b.Deployment.Spec)
}
