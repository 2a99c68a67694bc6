package operation

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const nextImage = "example.com/postgresql:17.7"

// monday is six days before the shipped plans' maintenance window.
var monday = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

// scenario is an operation on a healthy service of one instance.
type scenario struct {
	Inputs
	o *Operation
}

type (
	change  = func(*scenario)
	changes = []change
	asked   = v1alpha1.OperationParameters
)

func newScenario(t *testing.T, setup ...change) *scenario {
	spec := apitest.Deployment(t, "db")
	plan := &spec.Catalog.Plan
	plan.AllowedImages, plan.Topology.MaxInstances = append(plan.AllowedImages, nextImage), 3
	plan.Operations.Allowed = append(plan.Operations.Allowed, v1alpha1.OperationScale)
	plan.Operations.AutoApprove = plan.Operations.Allowed
	s := &scenario{
		o: &Operation{
			ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Project, Name: "op", UID: "op-uid", Generation: 1, Annotations: map[string]string{}},
			Spec:       v1alpha1.ServiceOperationSpec{ServiceRef: v1alpha1.NameReference{Name: "db"}, ServiceUID: "db-uid", IdempotencyKey: "key"},
			Status:     v1alpha1.ServiceOperationStatus{Phase: v1alpha1.OperationPending},
		},
		Inputs: Inputs{Plan: plan, Deployment: &spec, Expands: true, Now: monday, Runner: protocol.InstanceStatus{
			AcceptedSequence: 1, AppliedRevision: 1,
			Engine: &protocol.Engine{
				Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(), ReadyInstances: 1, Version: "17.12", StorageBytes: 10 << 30,
			},
		}},
	}
	s.Operations = []*Operation{s.o}
	for _, apply := range setup {
		apply(s)
	}
	return s
}

// expect takes one step, and checks it against "Phase Reason".
func (s *scenario) expect(t *testing.T, name, want string) {
	t.Helper()
	s.o.Status = Next(s.o, s.Inputs)
	got := s.o.Status
	if string(got.Phase)+" "+got.Reason != want {
		t.Errorf("%s: got %s %s (%s), want %s", name, got.Phase, got.Reason, got.Message, want)
	}
	if ready := meta.IsStatusConditionTrue(got.Conditions, v1alpha1.ConditionReady); ready != (got.Phase == v1alpha1.OperationSucceeded) ||
		(got.CompletedAt != nil) != got.Phase.Final() {
		t.Errorf("%s: %s has Ready=%t, and completed at %v", name, got.Phase, ready, got.CompletedAt)
	}
	if s.Now = s.Now.Add(time.Second); !equality.Semantic.DeepEqual(Next(s.o, s.Inputs), got) {
		t.Errorf("%s: a second look changes the status", name)
	}
}

func is(kind v1alpha1.OperationType, parameters asked) change {
	return func(s *scenario) { s.o.Spec.Type, s.o.Spec.Parameters = kind, &parameters }
}

func expand(size string) change {
	return is(v1alpha1.OperationExpandStorage, asked{Size: new(resource.MustParse(size))})
}
func scale(instances int32) change { return is(v1alpha1.OperationScale, asked{Instances: &instances}) }
func upgrade(image string) change  { return is(v1alpha1.OperationMinorUpgrade, asked{ImageName: image}) }
func annotated(key string) change  { return func(s *scenario) { s.o.Annotations[key] = "true" } }

func engineIs(reason protocol.Reason) change {
	return func(s *scenario) { s.Runner.Engine.Ready = protocol.Failed(reason) }
}

func beside(kind v1alpha1.OperationType, phase v1alpha1.OperationPhase, key string) change {
	return func(s *scenario) {
		s.Operations = append(s.Operations, &Operation{
			ObjectMeta: metav1.ObjectMeta{Name: "other", UID: "other-uid"},
			Spec:       v1alpha1.ServiceOperationSpec{Type: kind, IdempotencyKey: key},
			Status:     v1alpha1.ServiceOperationStatus{Phase: phase, ObservedGeneration: 1},
		})
	}
}

var (
	backUp = is(v1alpha1.OperationBackup, asked{})
	rotate = is(v1alpha1.OperationRotateCredentials, asked{})
	resize = is(v1alpha1.OperationResize, asked{CPU: new(resource.MustParse("2"))})
	cancel = annotated(v1alpha1.AnnotationCancel)
)

func restore(s *scenario) {
	s.o.Spec.Type, s.o.Spec.Restore = v1alpha1.OperationRestoreToNew, &v1alpha1.RestoreRequest{}
}
func gone(s *scenario)          { s.Gone = refusal.New(v1alpha1.ReasonServiceIdentityChanged, "") }
func revoking(s *scenario)      { s.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneRevoking, "") }
func needsApproval(s *scenario) { s.Plan.Operations.AutoApprove = nil }
func inWindow(s *scenario)      { s.o.Spec.Execution.Window = v1alpha1.WindowNextPlanWindow }
func denied(s *scenario)        { s.Runner.Waiting = protocol.ReasonAdmissionDenied }

const accepted = "Accepted PendingCommit"

func TestTheChecksComeInTheirDocumentedOrder(t *testing.T) {
	obstacles := []struct {
		change change
		want   string
	}{
		{gone, "Rejected ServiceIdentityChanged"},
		{cancel, "Cancelled Cancelled"},
		{func(s *scenario) { s.Plan.Operations.Allowed = nil }, "Rejected PlanNotEntitled"},
		{beside(v1alpha1.OperationBackup, v1alpha1.OperationSucceeded, "key"), "Rejected OperationConflict"},
		{revoking, "Pending DataPlaneRevoking"},
		{beside(v1alpha1.OperationScale, v1alpha1.OperationRunning, "another"), "Pending OperationConflict"},
		{func(s *scenario) { s.o.Spec.Parameters = nil }, "Rejected InvalidParameters"},
		{needsApproval, "AwaitingApproval ApprovalRequired"},
		{inWindow, "Pending AwaitingMaintenanceWindow"},
		{engineIs(protocol.ReasonDiskFull), "Rejected ClusterNotHealthy"},
		{func(*scenario) {}, accepted},
	}
	for first, obstacle := range obstacles {
		s := newScenario(t, resize)
		for _, later := range obstacles[first:] {
			later.change(s)
		}
		s.expect(t, "with every later obstacle too", obstacle.want)
	}
}

func TestARequestIsHeldAgainstItsServiceAndPlan(t *testing.T) {
	noPlan := func(s *scenario) { s.Plan, s.Deployment = nil, nil }
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"a key after a failure":       {changes{backUp, beside(v1alpha1.OperationBackup, v1alpha1.OperationFailed, "key")}, accepted},
		"a key after a rejection":     {changes{backUp, beside(v1alpha1.OperationBackup, v1alpha1.OperationRejected, "key")}, accepted},
		"a key after a cancellation":  {changes{backUp, beside(v1alpha1.OperationBackup, v1alpha1.OperationCancelled, "key")}, "Rejected OperationConflict"},
		"a used key and no plan":      {changes{backUp, noPlan, beside(v1alpha1.OperationBackup, v1alpha1.OperationPending, "key")}, "Rejected OperationConflict"},
		"no plan":                     {changes{backUp, noPlan}, "Pending ServiceNotPlaced"},
		"another group":               {changes{backUp, beside(v1alpha1.OperationScale, v1alpha1.OperationRunning, "another")}, accepted},
		"a waiting one of the group":  {changes{resize, beside(v1alpha1.OperationScale, v1alpha1.OperationAwaitingApproval, "another")}, accepted},
		"an approval":                 {changes{resize, needsApproval, annotated(v1alpha1.AnnotationApproved)}, accepted},
		"an open window":              {changes{resize, inWindow, func(s *scenario) { s.Now = time.Date(2026, time.March, 8, 4, 0, 0, 0, time.UTC) }}, accepted},
		"a plan without a window":     {changes{resize, inWindow, func(s *scenario) { s.Plan.Maintenance = nil }}, "Rejected PlanNotEntitled"},
		"another type's parameter":    {changes{is(v1alpha1.OperationBackup, asked{Role: "owner"})}, "Rejected InvalidParameters"},
		"an unknown role":             {changes{is(v1alpha1.OperationRotateCredentials, asked{Role: "postgres"})}, "Rejected InvalidParameters"},
		"the same size in bytes":      {changes{expand("10737418240")}, "Rejected NoChange"},
		"a shrink":                    {changes{expand("9Gi")}, "Rejected InvalidParameters"},
		"a volume beyond the plan":    {changes{expand("101Gi")}, "Rejected PlanLimitExceeded"},
		"instances beyond the plan":   {changes{scale(4)}, "Rejected PlanLimitExceeded"},
		"a class that cannot grow":    {changes{expand("20Gi"), func(s *scenario) { s.Expands = false }}, "Rejected StorageNotExpandable"},
		"a full disk":                 {changes{expand("20Gi"), engineIs(protocol.ReasonDiskFull)}, accepted},
		"a minor version":             {changes{upgrade(nextImage)}, accepted},
		"a major version":             {changes{upgrade("example.com/postgresql:18.1")}, "Rejected MajorVersionChange"},
		"a foreign image":             {changes{upgrade("example.org/postgresql:17.7")}, "Rejected ImageNotAllowed"},
		"an image without a tag":      {changes{upgrade("postgresql")}, "Rejected ImageNotAllowed"},
		"a failover":                  {changes{resize, engineIs(protocol.ReasonFailingOver)}, "Pending ClusterNotHealthy"},
		"an unread engine":            {changes{resize, func(s *scenario) { s.Runner.Engine = nil }}, "Pending ClusterNotHealthy"},
		"a sleeping engine":           {changes{resize, engineIs(protocol.ReasonHibernated)}, "Rejected ClusterHibernated"},
		"undoing a refused change":    {changes{resize, denied}, accepted},
		"queueing behind one":         {changes{rotate, denied}, "Rejected ClusterNotHealthy"},
		"backups turned off":          {changes{backUp, func(s *scenario) { s.Deployment.Configuration.Backup = nil }}, "Rejected BackupNotConfigured"},
		"no bucket":                   {changes{backUp, func(s *scenario) { s.StoreTrouble = refusal.New("", "") }}, "Rejected BackupPreflightFailed"},
		"a backup after a failed one": {changes{backUp, func(s *scenario) { s.Runner.Engine.Backup = protocol.Failed(protocol.ReasonBackupFailing) }}, accepted},
		"a restore without a source":  {changes{restore, gone, revoking}, "Preflight PendingCommit"},
		"a refused restore":           {changes{restore, func(s *scenario) { s.Restore.Refused = refusal.New("Why", "") }}, "Rejected Why"},
		"a restore that must wait":    {changes{restore, func(s *scenario) { s.Restore.Waiting = refusal.New("Why", "") }}, "Pending Why"},
		"a time that is not on offer": {changes{restore, func(s *scenario) { s.o.Spec.Restore.TargetTime, s.Plan.Backup.PITR = &metav1.Time{}, false }}, "Rejected PlanNotEntitled"},
	} {
		newScenario(t, c.changes...).expect(t, name, c.want)
	}
}

func TestOnlyAnOperationThatMayCureGetsPastAStuckOne(t *testing.T) {
	const waits = "Pending OperationConflict"
	stuck := beside(v1alpha1.OperationMinorUpgrade, v1alpha1.OperationRunning, "another")
	ranBefore := func(s *scenario) { s.Deployment.LastReadyImage = nextImage }
	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"another image":                  {changes{upgrade(nextImage), engineIs(protocol.ReasonImagePullFailing)}, accepted},
		"another size":                   {changes{resize, engineIs(protocol.ReasonUnschedulable)}, accepted},
		"a size does not cure an image":  {changes{resize, engineIs(protocol.ReasonImagePullFailing)}, waits},
		"a rollout that is under way":    {changes{resize, engineIs(protocol.ReasonUpdating)}, waits},
		"trouble of an earlier revision": {changes{resize, engineIs(protocol.ReasonCrashLooping), func(s *scenario) { s.Deployment.Revision++ }}, waits},
		"a new image needs approval":     {changes{upgrade(nextImage), engineIs(protocol.ReasonCrashLooping), needsApproval}, "AwaitingApproval ApprovalRequired"},
		"the way back from an adopted plan": {changes{upgrade(nextImage), engineIs(protocol.ReasonImagePullFailing), ranBefore,
			func(s *scenario) { s.Plan.AllowedImages = []string{s.Deployment.Configuration.Image} }}, accepted},
		"the way back does not": {changes{upgrade(nextImage), engineIs(protocol.ReasonCrashLooping), needsApproval, ranBefore}, accepted},
	} {
		newScenario(t, append(c.changes, stuck)...).expect(t, name, c.want)
	}
	newScenario(t, upgrade(nextImage), needsApproval, ranBefore).expect(t, "the way back from an image that works", "AwaitingApproval ApprovalRequired")
}

func TestALimitIsNamedInTheOperationsOwnTerms(t *testing.T) {
	s := newScenario(t, expand("101Gi"))
	if message := Next(s.o, s.Inputs).Message; !strings.HasPrefix(message, "spec.parameters.size must be at most 100Gi") {
		t.Error(message)
	}
}

func TestARestoreIsAcceptedOnlyWithTheBucketsKeys(t *testing.T) {
	for want, then := range map[string]change{
		accepted:                  func(s *scenario) { s.Restore.KeysRead = true },
		"Preflight PendingCommit": func(s *scenario) { s.Now = s.Now.Add(preflightTimeout / 2) },
		"Cancelled Cancelled":     cancel,
	} {
		s := newScenario(t, restore)
		s.expect(t, "at first", "Preflight PendingCommit")
		then(s)
		s.expect(t, "then", want)
	}
	s := newScenario(t, restore)
	s.expect(t, "at first", "Preflight PendingCommit")
	s.Now = s.Now.Add(preflightTimeout)
	s.expect(t, "with keys that never come", "Failed PreflightFailed")
}

func TestARunningOperationEndsOnItsObservedEffect(t *testing.T) {
	const running, succeeded, failed = "Running InProgress", "Succeeded Completed", "Failed AdapterFailed"
	applied := func(s *scenario) {
		s.Runner.AcceptedSequence, s.Runner.AppliedRevision = s.Deployment.Sequence, s.Deployment.Revision
	}
	published := func(key protocol.BackupKey, phase protocol.BackupPhase) change {
		return func(s *scenario) {
			s.Runner.Publication = &protocol.Publication{Backups: []protocol.PublishedBackup{{Key: key, Phase: phase}}}
		}
	}
	taken := func(role protocol.Role) change {
		return func(s *scenario) { s.Runner.Credentials = []protocol.Credential{{Role: role, Version: 2}} }
	}
	target := func(operation string, engine metav1.Condition) change {
		return func(s *scenario) {
			engine.Type, s.Restore.Target = v1alpha1.ConditionEngineReady, apitest.Service("copy")
			s.Restore.Target.Spec.RestoreFrom = &v1alpha1.RestoreSource{Operation: v1alpha1.Incarnation{UID: types.UID(operation)}}
			s.Restore.Target.Status.Conditions = []metav1.Condition{engine, {Type: v1alpha1.ConditionConnectivityReady, Status: engine.Status}}
		}
	}
	own, ready := protocol.ManualBackup("op-uid"), metav1.Condition{Status: metav1.ConditionTrue}
	overdue := func(s *scenario) { s.Now = DueAt(s.o, s.Inputs) }

	for name, c := range map[string]struct {
		request change
		then    changes
		want    string
	}{
		"health from before the change":  {resize, nil, running},
		"a restart under way":            {resize, changes{applied, engineIs(protocol.ReasonUpdating)}, running},
		"a resize":                       {resize, changes{applied}, succeeded},
		"a refused change":               {resize, changes{applied, denied}, failed},
		"an earlier change's refusal":    {resize, changes{denied}, running},
		"a primary that refuses clients": {resize, changes{applied, func(s *scenario) { s.Runner.Engine.Connectivity.OK = false }}, running},
		"a size that was taken back":     {resize, changes{applied, func(s *scenario) { s.Deployment.Configuration.Size.CPU = resource.MustParse("1") }}, "Failed Superseded"},
		"an image that was taken back":   {upgrade(nextImage), changes{applied, func(s *scenario) { s.Deployment.Configuration.Image = s.Plan.AllowedImages[0] }}, "Failed Superseded"},
		"a late cancellation":            {resize, changes{cancel}, running},
		"a withdrawn consent":            {resize, changes{revoking}, running},
		"a deleted service":              {resize, changes{gone}, "Failed ServiceIdentityChanged"},
		"a deadline":                     {resize, changes{overdue}, "Failed DeadlineExceeded"},
		"an effect seen late":            {resize, changes{applied, overdue}, succeeded},
		"a missing standby":              {scale(2), changes{applied}, running},
		"a scaling":                      {scale(2), changes{applied, func(s *scenario) { s.Runner.Engine.ReadyInstances = 2 }}, succeeded},
		"the old version":                {upgrade(nextImage), changes{applied}, running},
		"an upgrade":                     {upgrade(nextImage), changes{applied, func(s *scenario) { s.Runner.Engine.Version = "17.7" }}, succeeded},
		"a volume that has not grown":    {expand("20Gi"), changes{applied}, running},
		"an expansion":                   {expand("20Gi"), changes{applied, func(s *scenario) { s.Runner.Engine.StorageBytes = 20 << 30 }}, succeeded},
		"another role's password":        {rotate, changes{applied, taken(v1alpha1.RoleReadonly)}, running},
		"a rotation":                     {rotate, changes{taken(v1alpha1.RoleOwner)}, succeeded},
		"another backup":                 {backUp, changes{published("final-1", protocol.BackupCompleted)}, running},
		"a stuck backup":                 {backUp, changes{published(own, protocol.BackupRunning), overdue}, "Failed DeadlineExceeded"},
		"a failed backup":                {backUp, changes{published(own, protocol.BackupFailed)}, failed},
		"a backup":                       {backUp, changes{published(own, protocol.BackupCompleted)}, succeeded},
		"a restore whose source goes":    {restore, changes{gone, target("op-uid", metav1.Condition{Reason: "Provisioning"})}, running},
		"a failing restore":              {restore, changes{target("op-uid", metav1.Condition{Reason: "RestoreFailing"})}, failed},
		"a target that was replaced":     {restore, changes{target("other-uid", ready)}, failed},
		"a restore":                      {restore, changes{target("op-uid", ready)}, succeeded},
	} {
		s := newScenario(t, c.request, func(s *scenario) {
			s.o.Status.Phase, s.Restore.KeysRead = v1alpha1.OperationPreflight, true
		})
		s.expect(t, name, accepted)
		*s.Deployment = Apply(*s.Deployment, s.o, s.Now)
		if again := Apply(*s.Deployment, s.o, s.Now.Add(time.Hour)); again.Sequence != s.Deployment.Sequence {
			t.Errorf("%s: recording the work again after a crash makes a new instruction", name)
		}
		s.o.Status = Start(s.o, nil, nil, s.Now)
		for _, apply := range c.then {
			apply(s)
		}
		s.expect(t, name, c.want)
	}
}

func TestAWindowOpensWeeklyAndMayRunPastMidnight(t *testing.T) {
	window := v1alpha1.MaintenanceWindow{Day: "Sunday", StartHour: 23, DurationMinutes: 120}
	for now, want := range map[string]string{
		"2026-03-01T22:59:59Z":      "2026-03-01T23:00:00Z",
		"2026-03-02T00:59:59Z":      "2026-03-01T23:00:00Z",
		"2026-03-02T01:00:00Z":      "2026-03-08T23:00:00Z",
		"2026-03-02T09:30:00+09:00": "2026-03-01T23:00:00Z",
	} {
		at, err := time.Parse(time.RFC3339, now)
		apitest.Check(t, err)
		if got := protocol.Window(window).Opens(at).Format(time.RFC3339); got != want {
			t.Errorf("at %s: got %s, want %s", now, got, want)
		}
	}

	s := newScenario(t, resize, inWindow)
	s.expect(t, "at first", "Pending AwaitingMaintenanceWindow")
	s.Now = DueAt(s.o, s.Inputs)
	s.expect(t, "when it is due", accepted)
}

func TestValidationAcceptsExactlyTheTypesThatAreDefined(t *testing.T) {
	if defined, valid := slices.Sorted(maps.Keys(definitions)), slices.Sorted(slices.Values(v1alpha1.OperationTypes())); !slices.Equal(defined, valid) {
		t.Errorf("the table has %v, and v1alpha1.OperationTypes has %v", defined, valid)
	}
}
