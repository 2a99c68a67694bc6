package integration

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// asRunner runs kubectl as the runner, which the runner-state guard and the backup guard let through.
func (c *cluster) asRunner(t *testing.T, args ...string) {
	t.Helper()
	c.project.env.kubectl().as(c.Context()).run(t, append(args, "--as", protocol.RunnerUser, "--wait=false")...)
}

// awaitReadyMessage waits until the service's condition Ready is False, and says the text.
func (p *project) awaitReadyMessage(t *testing.T, name, reason, text string) {
	t.Helper()
	p.awaitService(t, name, "says "+text, func(service *v1alpha1.ManagedService) error {
		if ready := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ConditionReady); ready.Reason != reason || !strings.Contains(ready.Message, text) {
			return fmt.Errorf("it says %s: %s", ready.Reason, ready.Message)
		}
		return nil
	})
}

func TestALostDatabaseIsNotMadeAgainEmptyThoughTheRunnersRecordIsLostToo(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	engineless, homeless, intact := p.readyService(t, "engineless", "db"), p.readyService(t, "homeless", "db"), p.readyService(t, "intact", "db")
	engine := c.engineOf(t, intact).GetUID()
	// A binding's instruction follows the one that the hub signs on seeing the instance.
	for _, service := range []*v1alpha1.ManagedService{engineless, homeless, intact} {
		p.bind(t, service.Name, service.Name, v1alpha1.RoleOwner, "default")
		p.awaitBinding(t, service.Name, v1alpha1.ReasonCredentialDelivered, 1)
	}

	c.Runner.Stop()
	for _, service := range []*v1alpha1.ManagedService{engineless, homeless, intact} {
		c.asRunner(t, "delete", "configmap", "-n", protocol.Namespace, protocol.Ref{Kind: protocol.KindStatus, Instance: service.UID}.Name())
	}
	check(t, c.tenant.objects.In(crds.PostgresCluster, engineless.Status.InstanceNamespace).Delete(t.Context(), "engineless", metav1.DeleteOptions{}))
	c.asRunner(t, "delete", "namespace", homeless.Status.InstanceNamespace)
	p.awaitServiceCondition(t, "intact", v1alpha1.ConditionReady, metav1.ConditionFalse, "")
	check(t, c.Runner.Start())

	for name, reason := range map[string]protocol.Reason{"engineless": protocol.ReasonEngineMissing, "homeless": protocol.ReasonNamespaceMissing} {
		p.awaitReadyMessage(t, name, string(reason), "is not made again empty")
	}
	p.awaitServiceCondition(t, "intact", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	_, err := c.tenant.objects.Get(t.Context(), crds.PostgresCluster, engineless.Status.InstanceNamespace, "engineless")
	if !apierrors.IsNotFound(err) || c.holdsInstanceOf(t, homeless) || c.engineOf(t, intact).GetUID() != engine {
		t.Errorf("an instance was made again; reading the deleted engine gives %v", err)
	}
}

// setBackupQuota returns once the quota is in force.
func (p *project) setBackupQuota(t *testing.T, count int) {
	t.Helper()
	const name = "count/servicebackups." + v1alpha1.GroupName
	operator := p.env.kubectl()
	operator.stdin(fmt.Sprintf(`{"apiVersion":"v1","kind":"ResourceQuota","metadata":{"name":"backups"},"spec":{"hard":{%q:"%d"}}}`, name, count)).
		run(t, "apply", "-n", p.name, "-f", "-")
	eventually(t, "the quota has its usage", func() error {
		quota, err := p.env.kube.CoreV1().ResourceQuotas(p.name).Get(t.Context(), "backups", metav1.GetOptions{})
		_, counted := quota.Status.Used[name]
		hard := quota.Status.Hard[corev1.ResourceName(name)]
		return cmp.Or(err, expectEqual(true, counted && hard.Value() == int64(count)))
	})
}

func TestSnapshotAndDeleteDestroysOnlyBehindARestorableRecord(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	unclaimed, late := p.readyService(t, "unclaimed", "db"), p.readyService(t, "late", "db")
	expectDestroyedWithItsBackup := func(service *v1alpha1.ManagedService) {
		t.Helper()
		p.awaitOutcomeOf(t, service, v1alpha1.OutcomeDestroyed)
		finals, err := p.admin.hub.ServiceBackups(p.name).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.origin=Final,spec.serviceRef.name=" + service.Name})
		check(t, cmp.Or(err, expectEqual(1, len(finals.Items))))
		p.awaitRestorable(t, finals.Items[0].Name, v1alpha1.ReasonBackupAvailable)
	}

	// The quota comes after the grant, so only the runner's wait for the hub's record saves the instance.
	c.Runner.Stop()
	p.deleteUnder(t, "late", v1alpha1.DeletionSnapshotAndDelete)
	p.awaitReadyMessage(t, "late", "Deleting", "Waiting for the runner's receipt")
	p.setBackupQuota(t, 0)
	check(t, c.Runner.Start())
	eventually(t, "the runner waits for the record", func() error {
		status, err := protocol.ParseInstanceStatus(c.runnerMessage(t, protocol.Ref{Kind: protocol.KindStatus, Instance: late.UID}))
		return cmp.Or(err, expectEqual(protocol.ReasonFinalBackupUnrecorded, status.Waiting))
	})
	p.awaitReadyMessage(t, "late", v1alpha1.ReasonDeletionBlocked, "A quota or policy")

	claim, err := p.env.objects.Get(t.Context(), crds.BucketClaim, p.name, "db-backups")
	check(t, err)
	check(t, p.env.objects.SetStatus(t.Context(), claim, map[string]any{"phase": "Released"}))
	p.awaitServiceCondition(t, "unclaimed", v1alpha1.ConditionBackupReady, metav1.ConditionFalse, v1alpha1.ReasonBucketClaimMissing)
	p.deleteUnder(t, "unclaimed", v1alpha1.DeletionSnapshotAndDelete)
	p.awaitReadyMessage(t, "unclaimed", v1alpha1.ReasonDeletionBlocked, v1alpha1.ReasonBucketClaimMissing)
	check(t, p.env.objects.SetStatus(t.Context(), claim, map[string]any{"phase": "Bound"}))
	p.awaitReadyMessage(t, "unclaimed", v1alpha1.ReasonDeletionBlocked, "A quota or policy")
	if !c.holdsInstanceOf(t, unclaimed) || !c.holdsInstanceOf(t, late) {
		t.Fatal("an instance was destroyed without a final backup on record")
	}

	p.setBackupQuota(t, 100)
	expectDestroyedWithItsBackup(unclaimed)
	expectDestroyedWithItsBackup(late)
}

func TestDeletingAGrantWarnsOfItsDeadlineAndTellsEachService(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	r := followRegistration(t, p.activeCluster(t, "db"))
	services := []*v1alpha1.ManagedService{p.readyService(t, "orders", "db"), p.readyService(t, "users", "db")}
	p.createService(t, p.newService("elsewhere", "none"))

	warning := regexp.MustCompile(`^Warning: DataPlaneRevoking: .* cluster db, .* retires at (\S+), .*: orders, users\.\n$`)
	for _, dryRun := range []string{"server", "none"} {
		earliest := time.Now().Add(time.Hour).Truncate(time.Second)
		_, stderr, err := p.kubectl(sandbox.Admin).try(t, "delete", "servicedataplanegrant", "db", "--dry-run="+dryRun)
		check(t, err)
		match := warning.FindStringSubmatch(stderr)
		if match == nil {
			t.Fatalf("with the dry run %s, kubectl warns %q", dryRun, stderr)
		}
		if at, err := time.Parse(time.RFC3339, match[1]); err != nil || at.Before(earliest) || at.After(time.Now().Add(time.Hour)) {
			t.Errorf("the deadline is %s, %v; want it in an hour", match[1], err)
		}
	}
	deadline := r.awaitPhase(t, v1alpha1.RegistrationRevoking).Status.Registration.Revocation.Deadline.UTC().Format(time.RFC3339)
	for _, service := range services {
		if event := r.hasEvents(t, service.UID, v1alpha1.ReasonDataPlaneRevoking); event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, deadline) {
			t.Errorf("%s has the Event %s: %s", service.Name, event.Type, event.Message)
		}
	}
}

func TestARestoreOutlivesItsSourcesNamespaceAndWaitsForItsName(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	source := p.readyService(t, "source", "db")
	record := p.backUp(t, source)
	resume := c.pauseEngine(t)
	restore := p.starts(t, newRestore(record, "copy"))
	p.awaitServiceCondition(t, "copy", v1alpha1.ConditionEngineReady, metav1.ConditionFalse, "Provisioning")

	p.deleteUnder(t, "source", v1alpha1.DeletionRetain)
	p.awaitServiceRemoved(t, "source")
	p.awaitNamespaceRelease(t, source, v1alpha1.NamespaceReleased, "")
	underItsName := p.request(t, restoreAsked(source, "source"))
	p.awaitOperation(t, underItsName, v1alpha1.OperationPending, v1alpha1.ReasonPredecessorUnresolved)
	check(t, c.tenant.kube.CoreV1().Namespaces().Delete(t.Context(), source.Status.InstanceNamespace, metav1.DeleteOptions{}))
	resume()
	p.awaitOperation(t, restore, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	p.awaitOperation(t, underItsName, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
}

func TestAPrunedOperationThatIsAppliedAgainKeepsItsResultAndDoesNotRun(t *testing.T) {
	t.Parallel()
	p := privateEnv(t, withHubFlags("--operation-retention=1s")).newProject(t)
	p.activeCluster(t, "db")
	service := p.readyService(t, "orders", "db")
	p.bind(t, "app", "orders", v1alpha1.RoleOwner, "default")
	developer := p.kubectl(sandbox.Developer)
	// A watch sees each result, however soon it is pruned.
	results := developer.follow(t, "get", "serviceoperations", "--watch", "--output-watch-events",
		`-o=jsonpath={.type} {.object.metadata.name} {.object.status.phase} {.object.status.conditions[0].status}{"\n"}`)
	var seen []string
	sync := func(name, key, want string) {
		t.Helper()
		developer.stdin(fmt.Sprintf(`{"apiVersion":%q,"kind":"ServiceOperation","metadata":{"name":%q},`+
			`"spec":{"serviceRef":{"name":"orders"},"serviceUID":%q,"type":"RotateCredentials","idempotencyKey":%q}}`,
			v1alpha1.SchemeGroupVersion, name, service.UID, key)).run(t, "apply", "-f", "-")
		seen = append(seen, "DELETED "+name+" "+want)
		results.await(t, seen...)
	}

	sync("rotate", "2026-q1", "Succeeded True")
	sync("rotate", "2026-q1", "Succeeded True")
	sync("renamed", "2026-q1", "Rejected False")
	sync("rotate", "2026-q2", "Succeeded True")
	p.awaitBinding(t, "app", v1alpha1.ReasonCredentialDelivered, 3)
	p.deleteUnder(t, "orders", v1alpha1.DeletionDelete)
	p.awaitServiceRemoved(t, "orders")
	sync("rotate", "2026-q2", "Succeeded True")
}
