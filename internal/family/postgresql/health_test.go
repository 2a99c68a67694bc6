package postgresql

import (
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/protocol"
)

const primaryAddress = "192.0.2.1:9187"

func healthyObservation(t *testing.T) observation {
	instance := revision("").Instance
	base := renderSingleBackup(instance, protocol.ManualBackup("operation"))
	base.Status.Phase, base.Status.EndWAL = "completed", "000000020000000100000003"
	metav1.SetMetaDataAnnotation(&base.ObjectMeta, archivedAnnotation, "true")
	return observation{
		workload: healthyPair(t), service: protocol.Passed(), archive: archive{instance: instance, backups: []*backup{base}},
		samples: map[string]sample{
			primaryAddress:   {answered: true, up: true, queried: true, awaitsStandbys: true, synchronousStandbys: 1, usedBytes: 1 << 30},
			"192.0.2.2:9187": {answered: true, up: true, queried: true, standby: true, usedBytes: 2 << 30},
		},
	}
}

func TestEngineHealthIsJudgedByEffectsAndNotByThePhaseAlone(t *testing.T) {
	type change = func(*observation)
	type changes = []change
	phase := func(phase string) change { return func(o *observation) { o.Status.Phase = phase } }
	primary := func(edit func(*sample)) change {
		return func(o *observation) {
			s := o.samples[primaryAddress]
			edit(&s)
			o.samples[primaryAddress] = s
		}
	}
	standby := func(status corev1.PodStatus) change { return func(o *observation) { o.instances[1].Status = status } }
	unstreamed, silent := primary(func(s *sample) { s.synchronousStandbys = 0 }), primary(func(s *sample) { *s = sample{} })
	unconfirmed := func(o *observation) { o.archive.backups[0].Annotations = nil }
	waiting := phase("Waiting for the instances to become active")
	failedJob := func(o *observation) {
		o.Spec.Bootstrap.Recovery, o.Status.ReadyInstances = &recovery{}, 0
		o.jobs = []batchv1.Job{{Status: batchv1.JobStatus{Failed: failedRestores}}}
	}
	annotate := func(key, value string) change { return func(o *observation) { o.Annotations[key] = value } }
	hibernate, noPods := annotate(hibernationAnnotation, "on"), func(o *observation) { o.instances = nil }
	hibernated := func(o *observation) {
		o.Status.Conditions = append(o.Status.Conditions, condition{Type: hibernationAnnotation, Status: metav1.ConditionTrue})
	}
	extensions := func(applied bool, observed int64) change {
		return func(o *observation) {
			o.Annotations[extensionsAnnotation] = "vector"
			o.database = renderDatabase(o.archive.instance, o.cluster)
			o.database.Generation, o.database.Status.ObservedGeneration, o.database.Status.Applied = 1, observed, &applied
		}
	}
	const tied = "1 node(s) were unschedulable, 2 node(s) didn't match PersistentVolume's node affinity"

	for name, c := range map[string]struct {
		changes changes
		// want has the checks that fail.
		want string
	}{
		"healthy":          {nil, ""},
		"a full disk":      {changes{phase("Not enough disk space")}, "ready=DiskFull"},
		"stuck":            {changes{phase("Waiting for user action")}, "ready=EngineStuck"},
		"an unknown phase": {changes{phase("Something new")}, "ready=EngineNotReady"},
		"the old image":    {changes{func(o *observation) { o.Spec.ImageName = "postgresql:17.7" }}, "ready=Updating"},
		"a due restart":    {changes{primary(func(s *sample) { s.pendingRestart = true })}, "ready=Updating"},

		"about to hibernate": {changes{hibernate}, "ready=Updating"},
		"hibernated":         {changes{hibernate, hibernated, noPods}, "ready=Hibernated connectivity=Hibernated replication=Hibernated drain=Hibernated backup=Hibernated"},
		"called hibernated, with a pod left": {changes{hibernate, hibernated, func(o *observation) { o.instances = o.instances[1:] }},
			"ready=Updating connectivity=NoPrimary replication=NoPrimary drain=StandbyDown"},
		"about to resume": {changes{hibernated, noPods}, "ready=Updating connectivity=NoPrimary replication=NoPrimary drain=StandbyDown"},
		"stopped for an upgrade": {changes{hibernate, hibernated, noPods, annotate(upgradeAnnotation, "operation/Stopping")},
			"ready=Upgrading connectivity=NoPrimary replication=NoPrimary drain=StandbyDown"},
		"a pod from before a restart": {changes{annotate(restartedAtAnnotation, "now")}, "ready=Updating"},

		"extensions without a Database":     {changes{annotate(extensionsAnnotation, "vector")}, "ready=Updating"},
		"an installed extension":            {changes{extensions(true, 1)}, ""},
		"an extension that was just listed": {changes{extensions(true, 0)}, "ready=Updating"},
		"an extension that has failed":      {changes{extensions(false, 0)}, "ready=ExtensionFailing"},
		"a Database with the earlier list":  {changes{extensions(true, 1), annotate(extensionsAnnotation, "citext,vector")}, "ready=Updating"},

		"a dead worker that nobody has noticed": {changes{silent}, "connectivity=PrimaryUnreachable replication=PrimaryUnreachable"},
		"a primary that shuts down":             {changes{primary(func(s *sample) { s.up = false })}, "connectivity=ConnectionsRefused replication=ConnectionsRefused"},
		"a failover": {changes{phase("Failing over"), func(o *observation) { o.Status.TargetPrimary = "orders-2" }},
			"ready=FailingOver connectivity=NoPrimary replication=NoPrimary"},
		"a new primary that cannot commit": {changes{phase("Failing over"), unstreamed}, "ready=FailingOver replication=NoSynchronousStandby"},
		"a new primary that takes writes":  {changes{phase("Failing over")}, "ready=StandbyDown"},

		"a failed job of a restored engine that has served": {changes{failedJob, silent}, "ready=EngineNotReady connectivity=PrimaryUnreachable replication=PrimaryUnreachable"},

		"a cut in replication":     {changes{unstreamed}, "replication=NoSynchronousStandby"},
		"asynchronous replication": {changes{func(o *observation) { o.Spec.PostgreSQL.Synchronous = nil }}, "replication=NoSynchronousStandby"},
		"a standby down":           {changes{standby(corev1.PodStatus{})}, "ready=StandbyDown drain=StandbyDown"},
		"a new standby": {changes{waiting, standby(unreadyFor(0)), func(o *observation) { o.instances[1].CreationTimestamp = metav1.Now() }},
			"ready=Provisioning drain=StandbyDown"},
		"a standby that does not start": {changes{waiting, standby(unreadyFor(time.Hour))}, "ready=NotStarting drain=StandbyDown"},
		"a standby on a dead worker": {changes{waiting, standby(unreadyFor(time.Hour)), func(o *observation) { o.instances[1].Status.ContainerStatuses[0].Ready = true }},
			"ready=StandbyDown drain=StandbyDown"},
		"a stranded standby":        {changes{standby(unschedulable(tied))}, "ready=StandbyStranded drain=StandbyDown"},
		"a standby that lacks room": {changes{standby(unschedulable("1 Insufficient cpu, " + tied))}, "ready=StandbyDown drain=StandbyDown"},
		"a stranded standby beside a full worker": {changes{standby(unschedulable("1 Insufficient cpu, " + tied)), func(o *observation) { o.workerLost = []string{"orders-2"} }},
			"ready=StandbyStranded drain=StandbyDown"},
		"one of two standbys down": {changes{func(o *observation) { o.Spec.Instances = 3 }}, "ready=StandbyDown drain=StandbyDown"},
		"a stranded standby that may be the best copy": {changes{standby(unschedulable(tied)), silent},
			"ready=EngineNotReady connectivity=PrimaryUnreachable replication=PrimaryUnreachable drain=StandbyDown"},

		"no store":        {changes{func(o *observation) { o.Spec.Backup = nil }}, "backup=BackupDisabled"},
		"archiving fails": {changes{func(o *observation) { o.Status.Conditions[0].Status = metav1.ConditionFalse }}, "backup=ArchivingFailing"},
		"a backup failed": {changes{func(o *observation) { o.Status.Conditions[1].Reason = "LastBackupFailed" }}, "backup=BackupFailing"},
		"no base backup":  {changes{func(o *observation) { o.archive.backups = nil }}, "backup=BaseBackupPending"},
		"a base backup from before a break": {changes{func(o *observation) {
			o.archive.schedule = &backup{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}}
		}}, "backup=BaseBackupPending"},
		"the backup's last WAL is not archived": {changes{unconfirmed, primary(func(s *sample) { s.oldestUnarchived = 1<<24 + 3 })}, "backup=BaseBackupPending"},
		"only later WAL is not archived":        {changes{unconfirmed, primary(func(s *sample) { s.oldestUnarchived = 1<<24 + 4 })}, ""},
		"a primary that cannot say what is archived": {changes{unconfirmed, silent},
			"connectivity=PrimaryUnreachable replication=PrimaryUnreachable backup=BaseBackupPending"},
	} {
		o := healthyObservation(t)
		for _, change := range c.changes {
			change(&o)
		}
		engine, _ := o.assess()
		var failing []string
		for i, check := range []protocol.Check{engine.Ready, engine.Connectivity, ptr.Deref(engine.Replication, protocol.Check{}), *engine.Drain, engine.Backup} {
			if !check.OK {
				failing = append(failing, []string{"ready", "connectivity", "replication", "drain", "backup"}[i]+"="+string(check.Reason))
			}
		}
		if got := strings.Join(failing, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if engine.Version != "17.6" || engine.Primary != 1 || engine.UsedPercent != 20 {
			t.Errorf("%s: version %q, primary %d, %d%% used", name, engine.Version, engine.Primary, engine.UsedPercent)
		}
	}
}
