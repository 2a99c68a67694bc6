package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// awaitNamespaceRelease waits on the Project's own view.
func (p *project) awaitNamespaceRelease(t *testing.T, service *v1alpha1.ManagedService, state v1alpha1.NamespaceReleaseState, reason string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the namespace release of %s is %s %s", service.Name, state, reason), func() error {
		got := p.awaitOutcomeOf(t, service, v1alpha1.OutcomeRetained).Status.NamespaceRelease
		return cmp.Or(expectEqual(state, got.State), expectEqual(reason, got.Reason))
	})
}

func (e *env) acceptUnresolved(t *testing.T, service *v1alpha1.ManagedService) {
	t.Helper()
	_, err := e.hub.ServiceDispositions("kube-dc-services").Patch(t.Context(), disposition.Name(service.UID), types.MergePatchType,
		[]byte(`{"status":{"resolution":{"kind":"AcceptedUnresolved","actor":"on call","reason":"agreed with the tenant"}}}`), metav1.PatchOptions{}, "status")
	check(t, err)
}

// expectBackupGuard tries to delete the instance's namespace as the cluster's administrator, in a dry run.
func (c *cluster) expectBackupGuard(t *testing.T, service *v1alpha1.ManagedService, want bool) {
	t.Helper()
	err := c.tenant.kube.CoreV1().Namespaces().Delete(t.Context(), service.Status.InstanceNamespace, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) != want || (!want && err != nil) {
		t.Errorf("deleting the namespace of %s gave %v; want it guarded: %t", service.Name, err, want)
	}
}

// instanceObjects lists, with their UIDs, the objects that a retained instance and its application need.
func (c *cluster) instanceObjects(t *testing.T, service *v1alpha1.ManagedService) []string {
	t.Helper()
	k, uids := c.project.env.kubectl().as(c.Context()), "-o=jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.uid}/{.data.password} {end}"
	return strings.Fields(k.run(t, "get", "clusters.postgresql.cnpg.io,scheduledbackups.postgresql.cnpg.io,pvc,secrets", "-n", service.Status.InstanceNamespace, uids) +
		k.run(t, "get", "secrets", "-n", metav1.NamespaceDefault, "-l", protocol.InstanceLabel+"="+string(service.UID), uids))
}

func TestTheBackupGuardKeepsANamespaceUntilItsRelease(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	tenant := e.kubectl().as(c.Context())
	c.awaitCondition(t, v1alpha1.ConditionBackupAdmissionReady, metav1.ConditionTrue, "")
	bound := func(t *testing.T, name string) (*v1alpha1.ManagedService, []string) {
		service := p.readyService(t, name, "db")
		p.bind(t, name, name, v1alpha1.RoleOwner, metav1.NamespaceDefault)
		p.awaitBinding(t, name, v1alpha1.ReasonCredentialDelivered, 1)
		instanceObjects := c.instanceObjects(t, service)
		expectRows(t, strings.Join(instanceObjects, "\n"), "^Cluster/", "^ScheduledBackup/", "^PersistentVolumeClaim/", "^Secret/"+name+"-app/", "^Secret/"+name+"/")
		return service, instanceObjects
	}

	t.Run("Retain releases it, and takes nothing away", func(t *testing.T) {
		service, before := bound(t, "kept")
		record := p.backUp(t, service)
		c.expectBackupGuard(t, service, true)
		tenant.fails(t, "only the hub", "label", "namespace", service.Status.InstanceNamespace, protocol.BackupGuardLabel+"-")
		p.kubectl(sandbox.Admin).run(t, "delete", "managedservice/kept", "--cascade=foreground", "--wait=false")
		p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleased, "")
		check(t, expectEqual(before, c.instanceObjects(t, service)))
		p.awaitRestorable(t, record.Name, v1alpha1.ReasonSourceUnresolved)
		p.isRejected(t, newRestore(record, "copy"), v1alpha1.ReasonRestoreSourceInvalid)

		tenant.run(t, "delete", "namespace", service.Status.InstanceNamespace, "--wait=false")
		p.awaitOutcomeOf(t, service, v1alpha1.OutcomeDestroyed)
		p.awaitRestorable(t, record.Name, v1alpha1.ReasonBackupAvailable)
		// The runner looks at a retained instance when it starts, and then hourly.
		c.Runner.Stop()
		check(t, c.Runner.Start())
		eventually(t, "the instruction is collected", func() error {
			name := protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}.Name()
			_, err := c.tenant.kube.CoreV1().ConfigMaps(protocol.Namespace).Get(t.Context(), name, metav1.GetOptions{})
			return expectEqual(true, apierrors.IsNotFound(err))
		})
	})

	t.Run("a failed final backup keeps it until a resolution", func(t *testing.T) {
		service := p.readyService(t, "unsaved", "db")
		c.pauseEngine(t)
		p.deleteUnder(t, "unsaved", v1alpha1.DeletionSnapshotAndDelete)
		final := c.awaitObject(t, crds.Backup, service.Status.InstanceNamespace, "unsaved-"+string(protocol.FinalBackup(2)))
		check(t, c.tenant.objects.SetStatus(t.Context(), final, kube.Fields{"phase": "failed"}))
		p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleaseSkipped, v1alpha1.ReasonDeletionRetainedInstance)
		c.expectBackupGuard(t, service, true)
		e.acceptUnresolved(t, service)
		p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleased, "")
		c.expectBackupGuard(t, service, false)
	})

	t.Run("a retirement releases it, and takes nothing away", func(t *testing.T) {
		service, before := bound(t, "orphan")
		check(t, p.admin.hub.ServiceDataPlaneGrants(p.name).Delete(t.Context(), "db", metav1.DeleteOptions{}))
		c.awaitPhase(t, v1alpha1.RegistrationRevoking)
		late := p.request(t, newOperation(service, v1alpha1.OperationBackup, nil))
		p.awaitOperation(t, late, v1alpha1.OperationPending, v1alpha1.ReasonDataPlaneRevoking)

		e.kubectl().run(t, "patch", "servicedataplane", c.planeName(), "--subresource=status", "--type=merge",
			"-p", `{"status":{"registration":{"revocation":{"deadline":"2020-01-01T00:00:00Z"}}}}`)
		p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleased, "")
		p.awaitOperation(t, late, v1alpha1.OperationRejected, v1alpha1.ReasonDataPlaneRetired)
		check(t, expectEqual(before, c.instanceObjects(t, service)))
		eventually(t, "the backup guard, with nothing left to keep, is removed", func() error {
			policies, err := c.tenant.kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(t.Context(), metav1.ListOptions{})
			return cmp.Or(err, expectEqual(0, len(policies.Items)))
		})
	})

	t.Run("the Project's end takes nothing away", func(t *testing.T) {
		c.grant(t, "second")
		c.awaitPhase(t, v1alpha1.RegistrationActive)
		service, before := bound(t, "last")
		// The sandbox would otherwise stop the cluster with its Project.
		r := &registration{cluster: c, env: e}
		r.hold(t, sandbox.NewKdcCluster(p.name, c.Name), true)
		defer r.hold(t, sandbox.NewKdcCluster(p.name, c.Name), false)
		check(t, e.kube.CoreV1().Namespaces().Delete(t.Context(), p.name, metav1.DeleteOptions{}))
		eventually(t, "the service is gone", func() error {
			_, err := e.hub.ManagedServices(p.name).Get(t.Context(), "last", metav1.GetOptions{})
			return expectEqual(true, apierrors.IsNotFound(err))
		})
		check(t, expectEqual(before, c.instanceObjects(t, service)))
	})
}

// putStatus plays the runner's record of an instance.
func (m *mockCluster) putStatus(service *v1alpha1.ManagedService, status protocol.InstanceStatus) {
	m.Put(protocol.Ref{Kind: protocol.KindStatus, Instance: service.UID}, protocol.Encode(status))
}

func completedBackup(key protocol.BackupKey, age time.Duration) *protocol.Publication {
	return protocol.NewPublication([]protocol.PublishedBackup{
		{Key: key, Phase: protocol.BackupCompleted, ID: "20260102T030405", CompletedAt: time.Now().Add(-age)},
	})
}

func TestEachSkippedNamespaceReleaseIsAnnouncedAndEndsWithAResolution(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	m := p.activeMock(t, "db")
	for reason, c := range map[string]struct {
		policy                        v1alpha1.DeletionPolicy
		backups                       *protocol.Publication
		open, vanishes, unfenced, key bool
	}{
		v1alpha1.ReasonDeletionRetainedInstance: {policy: v1alpha1.DeletionSnapshotAndDelete},
		v1alpha1.ReasonFenceMissing:             {unfenced: true},
		v1alpha1.ReasonPublicationNotClosed:     {open: true},
		v1alpha1.ReasonFinalBackupExpired:       {backups: completedBackup(protocol.FinalBackup(2), 8*24*time.Hour)},
		v1alpha1.ReasonBackupNeverAcknowledged:  {backups: completedBackup("20260102030405", time.Minute), vanishes: true},
		v1alpha1.ReasonRestoreCredentialActive:  {key: true},
	} {
		t.Run(reason, func(t *testing.T) {
			service := m.dispatch(t, strings.ToLower(reason))
			namespace := p.awaitOutcomeOf(t, service, v1alpha1.OutcomeActive).Spec.InstanceNamespace
			m.AddNamespace(namespace)
			lifted := func() bool { return slices.Contains(m.Requests(), "PATCH "+tenanttest.Namespaces+"/"+namespace) }
			fence := protocol.Ref{Kind: protocol.KindStatus, Instance: service.UID}.Name()
			m.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				gone := c.unfenced && path.Base(r.URL.Path) == fence
				if gone {
					tenanttest.Refuse(w, apierrors.NewNotFound(corev1.Resource("configmaps"), fence))
				}
				return gone
			})

			p.deleteUnder(t, service.Name, cmp.Or(c.policy, v1alpha1.DeletionRetain))
			p.awaitServiceCondition(t, service.Name, v1alpha1.ConditionReady, metav1.ConditionFalse, "Deleting")
			if c.vanishes {
				e.kubectl().run(t, "patch", "managedservice", service.Name, "-n", p.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
			}
			publication := cmp.Or(c.backups, &protocol.Publication{})
			publication.Closed = !c.open
			m.putStatus(service, protocol.InstanceStatus{
				AcceptedSequence: 2, Fenced: true, Publication: publication, RestoreCredentialActive: c.key,
				Receipt: &protocol.Receipt{
					Sequence: 2, Action: protocol.ActionDetach, Outcome: protocol.OutcomeRetained, Reason: protocol.ReasonDetached, Publication: publication.ID(),
				},
			})

			p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleaseSkipped, reason)
			eventually(t, "a Warning on the disposition names the case", func() error {
				events, err := e.kube.CoreV1().Events("kube-dc-services").List(t.Context(), metav1.ListOptions{
					FieldSelector: "type=Warning,reason=NamespaceReleaseSkipped,involvedObject.name=" + disposition.Name(service.UID),
				})
				return cmp.Or(err, expectEqual(true, len(events.Items) == 1 && strings.HasPrefix(events.Items[0].Message, reason+": ")))
			})
			check(t, expectEqual(false, lifted()))
			e.acceptUnresolved(t, service)
			p.awaitNamespaceRelease(t, service, v1alpha1.NamespaceReleased, "")
			check(t, expectEqual(true, lifted()))
		})
	}
}

func TestDestructionAndRestoresWaitForTheBackupAdmission(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	m := p.activeMock(t, "db")
	m.awaitCondition(t, v1alpha1.ConditionBackupAdmissionReady, metav1.ConditionTrue, "")
	service := m.dispatch(t, "orders")
	const key = "20260102030405"
	m.putStatus(service, protocol.InstanceStatus{AcceptedSequence: 1, AppliedSequence: 1, AppliedRevision: 1, Publication: completedBackup(key, time.Minute)})
	record := p.awaitRestorable(t, backup.Name(v1alpha1.Incarnation{Name: service.Name, UID: service.UID}, key), v1alpha1.ReasonBackupAvailable)
	instruction := protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}
	// The hub signs the revision once more when it has seen it applied.
	eventually(t, "the revision says that it is provisioned", func() error { return expectEqual(true, m.instruction(t, service).Provisioned) })
	revision := m.Payload(instruction)

	// An API server that runs no policies lets the canary through.
	m.Intercept(func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Query().Has("dryRun") })
	m.awaitCondition(t, v1alpha1.ConditionBackupAdmissionReady, metav1.ConditionFalse, "GuardNotEnforced")
	restore := p.request(t, newRestore(record, "copy"))
	p.awaitOperation(t, restore, v1alpha1.OperationPending, v1alpha1.ReasonBackupAdmissionNotReady)
	p.deleteUnder(t, "orders", v1alpha1.DeletionDelete)
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDeletionBlocked)
	m.dispatch(t, "unaffected")
	check(t, expectEqual(revision, m.Payload(instruction)))

	m.Intercept(nil)
	m.awaitCondition(t, v1alpha1.ConditionBackupAdmissionReady, metav1.ConditionTrue, "")
	eventually(t, "the deletion grant arrives", func() error { return expectEqual(protocol.ActionDelete, m.instruction(t, service).Action) })
	p.awaitOperation(t, restore, v1alpha1.OperationRunning, v1alpha1.ReasonInProgress)
}
