package services_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// tenant is a cluster and its runner. It outlives the hub's crashes. The runner works in a goroutine of its own, and takes
// several steps for an instruction, so the hub sees it delivered, accepted and applied before it is carried out.
type tenant struct {
	t     *testing.T
	hub   *servertest.Server
	books ledger.Books
	// work wakes the runner.
	work chan struct{}

	mu        sync.Mutex
	instances map[types.UID]*instance
	// leftovers are the messages of instances that are gone.
	leftovers map[types.UID]int
	// silent stops the runner, and unreachable also cuts the hub off.
	silent, unreachable bool
	// link belongs to the current term.
	link *link
}

type instance struct {
	// held is the instruction in the cluster, and done says that the runner has nothing left to do for it.
	held   protocol.Instruction
	done   bool
	status protocol.InstanceStatus
	exists bool
	plugin bool
	// engines counts those that were made, and conversions the major upgrades.
	engines, conversions int
	upgrade              protocol.UpgradeProgress
}

func (n *instance) engineUID() types.UID {
	return types.UID(fmt.Sprintf("00000000-0000-0000-0000-%012d", n.engines))
}

func (c *tenant) get(uid types.UID) instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.instances[uid]; known != nil {
		return *known
	}
	return instance{}
}

// change edits the cluster, and wakes the runner.
func (c *tenant) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	select {
	case c.work <- struct{}{}:
	default:
	}
}

// destroy takes the whole cluster away.
func (c *tenant) destroy() {
	c.change(func() { c.silent, c.unreachable, c.instances = true, true, map[types.UID]*instance{} })
}

func (c *tenant) deliver(i protocol.Instruction) {
	switch {
	case i.Action == protocol.ActionRevision:
		c.requireCharge(i)
		if grant := i.Replace; grant != nil && !grant.KeepVolumes {
			c.requireBackup(i, protocol.ManualBackup(grant.Operation))
		}
		if i.Upgrade != nil {
			c.requireBackup(i, protocol.ManualBackup(i.Upgrade.Operation))
		}
	case i.FinalBackup && !i.AwaitRecord:
		c.requireBackup(i, protocol.FinalBackup(i.Sequence))
	}
	c.change(func() {
		known := cmp.Or(c.instances[i.Instance.UID], &instance{})
		known.held, known.done, c.instances[i.Instance.UID] = i, false, known
	})
}

func (c *tenant) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.work:
		}
		for uid, current := c.stepAny(); uid != ""; uid, current = c.stepAny() {
			current.notify(uid)
		}
	}
}

// stepAny returns the instance that it has changed, if any, and the link to tell.
func (c *tenant) stepAny() (types.UID, *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for uid, known := range c.instances {
		if !known.done && !c.silent {
			known.step()
			return uid, c.link
		}
	}
	return "", nil
}

func (n *instance) step() {
	i, status := n.held, &n.status
	receipt := &protocol.Receipt{Sequence: i.Sequence, Action: i.Action, Outcome: protocol.OutcomeRetained}
	switch {
	case status.AcceptedSequence < i.Sequence:
		status.AcceptedSequence, status.Receipt = i.Sequence, nil
		return
	case i.Action == protocol.ActionRevision && status.AppliedSequence < i.Sequence:
		replaces := i.Replace != nil && !i.Replace.Withdrawn && i.Replace.EngineUID == n.engineUID()
		if replaces {
			status.Replacement, status.Publication = protocol.Replacement{Operation: i.Replace.Operation, Done: true}, nil
		}
		if replaces || !n.exists {
			n.engines++
		}
		n.exists, n.plugin, status.AppliedSequence, status.AppliedRevision = true, i.BackupPlugin, i.Sequence, i.Revision
		updating := protocol.Failed(protocol.ReasonUpdating)
		status.Engine = &protocol.Engine{Ready: updating, Connectivity: updating, Backup: updating}
		return
	case i.Action == protocol.ActionRevision:
		status.Engine = &protocol.Engine{Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(), StorageBytes: i.Size.Storage.Value()}
		status.Engine.UID = n.engineUID()
		n.hibernateOrUpgrade()
		for _, operation := range i.BackupRequests {
			n.publish(protocol.ManualBackup(operation))
		}
		status.Credentials = []protocol.Credential{{Role: v1alpha1.RoleOwner, Version: max(i.CredentialVersions[v1alpha1.RoleOwner], 1)}}
		receipt = nil
	case i.Action == protocol.ActionRemoveArchives:
		receipt.Outcome = protocol.OutcomeDestroyed
	case !n.exists:
		receipt.Outcome = protocol.OutcomeNothingApplied
	case i.AwaitRecord && i.Hibernated:
		receipt.Reason = protocol.ReasonFinalBackupFailed
	case i.AwaitRecord:
		n.publish(protocol.FinalBackup(i.Sequence))
		receipt = nil
	case i.Action == protocol.ActionDelete:
		n.exists, receipt.Outcome = false, protocol.OutcomeDestroyed
	}
	status.Receipt, n.done = receipt, true
}

func (n *instance) hibernateOrUpgrade() {
	i, engine := n.held, n.status.Engine
	if i.Hibernated {
		engine.Ready = protocol.Failed(protocol.ReasonHibernated)
	}
	if i.Upgrade != nil && !i.Upgrade.Withdrawn && i.Upgrade.Operation != n.upgrade.Operation {
		n.conversions++
		n.upgrade, n.status.Publication = protocol.UpgradeProgress{Operation: i.Upgrade.Operation, Stage: protocol.UpgradeDone}, nil
		n.publish(protocol.BaseBackup(i.Upgrade.Operation, time.Now()))
	} else if i.Upgrade == nil {
		n.upgrade = protocol.UpgradeProgress{}
	}
	engine.Features, engine.Upgrade = []protocol.Feature{protocol.FeatureHibernated, protocol.FeatureUpgrade}, n.upgrade
}

func (n *instance) publish(key protocol.BackupKey) {
	earlier := cmp.Or(n.status.Publication, &protocol.Publication{}).Backups
	n.status.Publication = protocol.NewPublication(slices.Concat(earlier,
		[]protocol.PublishedBackup{{Key: key, Phase: protocol.BackupCompleted, ID: "20260102T030405", CompletedAt: time.Now()}}))
}

// requireCharge is the invariant of dispatch: no instance without a dispatched disposition and a charge that covers it.
func (c *tenant) requireCharge(i protocol.Instruction) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dispositions := c.hub.Client.ServicesV1alpha1().ServiceDispositions(servertest.HubNamespace)
	d, err := dispositions.Get(ctx, disposition.Name(i.Instance.UID), metav1.GetOptions{})
	for err == nil && d.Status.Successor != nil {
		d, err = dispositions.Get(ctx, disposition.Name(d.Status.Successor.ServiceUID), metav1.GetOptions{})
	}
	if err != nil || !d.Status.Held() || d.Status.DispatchedAt == nil {
		c.t.Errorf("%s was dispatched with the disposition %+v, %v", i.Instance.Name, d.Status, err)
	}
	book, err := c.books.Of(ctx, apitest.ProjectUID)
	size := v1alpha1.ServiceSize(i.Size)
	if i.Hibernated {
		size.CPU, size.Memory = resource.Quantity{}, resource.Quantity{}
	}
	charged, moving := book.PredecessorOf(d.Spec)
	if !moving {
		charged = book.Reservations[d.Spec.Service.UID]
	}
	if charge := charged.Reserved; err != nil || !accounting.Covers(charge, size) {
		c.t.Errorf("%s was dispatched at %v with the charge %v, %v", i.Instance.Name, size, charge, err)
	}
}

// requireBackup is the invariant of SnapshotAndDelete and RestoreInPlace: no destruction before a restorable record.
func (c *tenant) requireBackup(i protocol.Instruction, key protocol.BackupKey) {
	name := backup.Name(v1alpha1.Incarnation{Name: i.Instance.Name, UID: i.Instance.UID}, key)
	record, err := c.hub.Client.ServicesV1alpha1().ServiceBackups(apitest.Project).Get(context.Background(), name, metav1.GetOptions{})
	if err != nil || !meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionRestorable) {
		c.t.Errorf("%s was destroyed with the backup %+v, %v", i.Instance.Name, record.Status, err)
	}
}

// link is one term's connector to the tenant.
type link struct {
	tenant *tenant
	fuse   *fuse

	mu sync.Mutex
	// verified has the instances whose namespace is read, and sought those for which an adoption reads it.
	verified, sought map[types.UID]bool
	subscribers      []func(remote.Change)
}

func (l *link) Subscribe(f func(remote.Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribers = append(l.subscribers, f)
}

func (l *link) Plane(string) remote.PlaneObservation {
	if !l.reaches() {
		return remote.PlaneObservation{Mode: remote.Manage, Connection: remote.Health{State: remote.Failed, Reason: remote.ReasonUnreachable}}
	}
	bound, healthy := apitest.Binding(), remote.Health{State: remote.Healthy}
	return remote.PlaneObservation{
		Mode: remote.Manage, Generation: 1, Connection: healthy, ReportHealth: healthy,
		Binding: remote.Binding{ClusterUID: bound.Cluster.UID, ControlPlaneUID: bound.ControlPlane.UID, KubeSystemUID: bound.KubeSystemUID},
		Report: &protocol.Report{
			Recovers:  true,
			Nodes:     &protocol.Nodes{Inventory: []protocol.WorkerShape{{Count: 3, CPUMillis: 64_000, MemoryBytes: 1 << 40}}},
			Discovery: &protocol.Discovery{StorageClasses: []protocol.StorageClass{{Name: "standard", Expansion: true}}},
		},
	}
}

func (l *link) Instructions(plane string) []protocol.Signed {
	l.tenant.mu.Lock()
	defer l.tenant.mu.Unlock()
	if l.tenant.unreachable {
		return nil
	}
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

func (l *link) Instance(_ string, uid types.UID) remote.InstanceObservation {
	if !l.reaches() {
		return remote.InstanceObservation{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.tenant.get(uid)
	seen := remote.InstanceObservation{Delivered: known.held.Sequence, Status: known.status, StatusPresence: presenceUnless(known.status.AcceptedSequence == 0)}
	if l.verified[uid] {
		seen.Namespace = presenceUnless(!known.exists)
	}
	if l.sought[uid] {
		seen.Actions.Namespace = presenceUnless(!known.exists)
	}
	return seen
}

func (l *link) SetInstance(_ string, uid types.UID, intent remote.Intent) {
	l.mu.Lock()
	changed := l.verified[uid] != (intent.VerifyNamespace != "") || l.sought[uid] != (intent.Actions.FindNamespace != "")
	l.verified[uid], l.sought[uid] = intent.VerifyNamespace != "", intent.Actions.FindNamespace != ""
	l.mu.Unlock()
	held := l.tenant.get(uid).held
	if i := intent.Instruction; i != nil && l.reaches() && (i.Sequence > held.Sequence || (i.Sequence == held.Sequence && held.AwaitRecord && !i.AwaitRecord)) {
		changed = l.fuse.write(func() error { l.tenant.deliver(*i); return nil }) == nil
	}
	if changed {
		l.notify(uid)
	}
}

func (l *link) ForgetInstance(string, types.UID) {}

func (l *link) reaches() bool {
	l.tenant.mu.Lock()
	defer l.tenant.mu.Unlock()
	return !l.tenant.unreachable
}

func (l *link) notify(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, notify := range l.subscribers {
		notify(remote.Change{Plane: apitest.Plane, Instance: uid})
	}
}
