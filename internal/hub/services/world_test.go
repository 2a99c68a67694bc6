package services_test

import (
	"context"
	"maps"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// management is a management cluster in which nothing changes.
type management struct{}

func (management) Project(name string) (kubedc.Project, observed.Presence) {
	return kubedc.Project{Name: name, UID: apitest.ProjectUID}, observed.Present
}

func (m management) ReadProject(_ context.Context, name string) (kubedc.Project, observed.Presence, error) {
	project, presence := m.Project(name)
	return project, presence, nil
}

func (management) Cluster(string, string) (kubedc.Cluster, observed.Presence) {
	return kubedc.Cluster{UID: apitest.ClusterUID}, observed.Present
}

func (management) Bound(string, v1alpha1.ClusterBinding) observed.Presence { return observed.Present }

func (management) ReadBound(context.Context, string, v1alpha1.ClusterBinding) (observed.Presence, error) {
	return observed.Present, nil
}

func (management) BucketClaim(string, string) (kubedc.BucketClaim, observed.Presence) {
	return kubedc.BucketClaim{Bound: true}, observed.Present
}

func (management) ReadBucket(context.Context, string, string) (kubedc.Bucket, observed.Presence, error) {
	return kubedc.Bucket{Name: "bucket"}, observed.Present, nil
}

func (management) OnChange(context.Context, func(string)) {}

// tenant is a cluster whose runner obeys at once. It outlives the hub's crashes.
type tenant struct {
	t     *testing.T
	hub   *servertest.Server
	books ledger.Books

	mu        sync.Mutex
	instances map[types.UID]*instance
	// leftovers are the messages of instances that are gone.
	leftovers map[types.UID]int
}

type instance struct {
	held   protocol.Instruction
	status protocol.InstanceStatus
	exists bool
	plugin bool
}

func (c *tenant) get(uid types.UID) instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.instances[uid]; known != nil {
		return *known
	}
	return instance{}
}

func (c *tenant) obey(i protocol.Instruction) {
	next := c.get(i.Instance.UID)
	next.held, next.status.AcceptedSequence = i, i.Sequence
	receipt := &protocol.Receipt{Sequence: i.Sequence, Action: i.Action, Outcome: protocol.OutcomeRetained}
	switch {
	case i.Action == protocol.ActionRevision:
		c.requireCharge(i)
		next.exists, next.plugin, receipt = true, i.BackupPlugin, nil
		next.status.AppliedSequence, next.status.AppliedRevision = i.Sequence, i.Revision
		next.status.Engine = &protocol.Engine{Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(), StorageBytes: i.Size.Storage.Value()}
		next.status.Credentials = []protocol.Credential{{Role: protocol.RoleOwner, Version: max(i.CredentialVersions[protocol.RoleOwner], 1)}}
	case !next.exists:
		receipt.Outcome = protocol.OutcomeNothingApplied
	case i.AwaitRecord:
		receipt = nil
		next.status.Publication = protocol.NewPublication([]protocol.PublishedBackup{
			{Key: protocol.FinalBackup(i.Sequence), Phase: protocol.BackupCompleted, ID: "20260102T030405", CompletedAt: time.Now()},
		})
	case i.Action == protocol.ActionDelete:
		if i.FinalBackup {
			c.requireFinalBackup(i)
		}
		next.exists, receipt.Outcome = false, protocol.OutcomeDestroyed
	}
	next.status.Receipt = receipt

	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances[i.Instance.UID] = &next
}

// requireCharge is the invariant of dispatch: no instance without a dispatched disposition and a charge that covers it.
func (c *tenant) requireCharge(i protocol.Instruction) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	d, err := c.hub.Client.ServicesV1alpha1().ServiceDispositions(servertest.HubNamespace).Get(ctx, disposition.Name(i.Instance.UID), metav1.GetOptions{})
	if err != nil || !d.Status.Held() || d.Status.DispatchedAt == nil {
		c.t.Errorf("%s was dispatched with the disposition %+v, %v", i.Instance.Name, d.Status, err)
	}
	book, err := c.books.Of(ctx, apitest.ProjectUID)
	size := v1alpha1.ServiceSize(i.Size)
	if charge := book.Reservations[i.Instance.UID].Reserved; err != nil || !accounting.Covers(charge, size) {
		c.t.Errorf("%s was dispatched at %v with the charge %v, %v", i.Instance.Name, size, charge, err)
	}
}

// requireFinalBackup is the invariant of SnapshotAndDelete: no destruction before a restorable record.
func (c *tenant) requireFinalBackup(i protocol.Instruction) {
	name := backup.Name(v1alpha1.Incarnation{Name: i.Instance.Name, UID: i.Instance.UID}, protocol.FinalBackup(i.Sequence))
	record, err := c.hub.Client.ServicesV1alpha1().ServiceBackups(apitest.Project).Get(context.Background(), name, metav1.GetOptions{})
	if err != nil || !meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionRestorable) {
		c.t.Errorf("%s was destroyed with the final backup %+v, %v", i.Instance.Name, record.Status, err)
	}
}

// link is one term's connector to the tenant.
type link struct {
	tenant *tenant
	fuse   *fuse

	mu          sync.Mutex
	verified    map[types.UID]bool
	subscribers []func(remote.Change)
}

func (l *link) Subscribe(f func(remote.Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribers = append(l.subscribers, f)
}

func (l *link) Plane(string) remote.PlaneObservation {
	bound, healthy := apitest.Binding(), remote.Health{State: remote.Healthy}
	return remote.PlaneObservation{
		Mode: remote.Manage, Generation: 1, Connection: healthy, ReportHealth: healthy,
		Binding: remote.Binding{ClusterUID: bound.Cluster.UID, ControlPlaneUID: bound.ControlPlane.UID, KubeSystemUID: bound.KubeSystemUID},
		Report: &protocol.Report{
			Nodes:     &protocol.Nodes{Inventory: []protocol.WorkerShape{{Count: 3, CPUMillis: 64_000, MemoryBytes: 1 << 40}}},
			Discovery: &protocol.Discovery{StorageClasses: []protocol.StorageClass{{Name: "standard", Expansion: true}}},
		},
	}
}

func (l *link) Instance(_ string, uid types.UID) remote.InstanceObservation {
	l.mu.Lock()
	defer l.mu.Unlock()
	presence := map[bool]observed.Presence{true: observed.Present, false: observed.Absent}
	known := l.tenant.get(uid)
	seen := remote.InstanceObservation{
		Delivered: known.status.AcceptedSequence, Status: known.status, StatusPresence: presence[known.status.AcceptedSequence > 0],
	}
	if l.verified[uid] {
		seen.Namespace = presence[known.exists]
	}
	return seen
}

func (l *link) Instructions(plane string) []protocol.Signed {
	l.tenant.mu.Lock()
	defer l.tenant.mu.Unlock()
	signed := []protocol.Signed{}
	for _, known := range l.tenant.instances {
		signed = append(signed, protocol.Signed{Audience: protocol.Audience{Plane: plane, Generation: 1}, Instruction: known.held})
	}
	return signed
}

func (l *link) Messages(string) map[types.UID]int {
	l.tenant.mu.Lock()
	defer l.tenant.mu.Unlock()
	return maps.Clone(l.tenant.leftovers)
}

func (l *link) SetInstance(plane string, uid types.UID, intent remote.Intent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.verified[uid] != (intent.VerifyNamespace != "")
	l.verified[uid] = intent.VerifyNamespace != ""
	known := l.tenant.get(uid)
	if i := intent.Instruction; i != nil && (i.Sequence > known.status.AcceptedSequence || (i.Sequence == known.held.Sequence && known.held.AwaitRecord && !i.AwaitRecord)) {
		changed = l.fuse.write(func() error { l.tenant.obey(*i); return nil }) == nil
	}
	for _, notify := range l.subscribers {
		if changed {
			notify(remote.Change{Plane: plane, Instance: uid})
		}
	}
}

func (l *link) ForgetInstance(string, types.UID) {}
