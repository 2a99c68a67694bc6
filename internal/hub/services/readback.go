package services

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// After a restore of the hub's etcd, a cluster knows more than the hub. So a leader
// first reads back the hub's own signed instructions from a cluster, and makes sure
// that each has a disposition. Until then it places nothing there and sends nothing.
// A restore ends the term of leadership, so each term needs to do this only once.

const (
	readBackWorkers = 4
	// reconnectTime is how long a new leader is given to connect to all clusters.
	reconnectTime = time.Minute
)

// errNotReadBack ends a reconcile without a retry. The read-back enqueues the placement again.
var errNotReadBack = errors.New("the plane's instructions have not been read back")

// readBacks holds a readBack for each plane's name.
type readBacks struct {
	sync.Map
}

// readBack is the instructions that a cluster held when this leader first reached it under a generation.
type readBack struct {
	generation   int64
	instructions map[types.UID]protocol.Instruction
	// unverified counts the instructions that no current key has signed. The plane is read back again when that number changes.
	unverified int
}

func (all *readBacks) of(plane string, generation int64) (readBack, bool) {
	stored, _ := all.Load(plane)
	done, exists := stored.(readBack)
	return done, exists && done.generation == generation
}

// canAwaitReadBack lets a service with no pending request wait until its cluster has reconnected, for at most
// reconnectTime. A new leader knows nothing new about it yet, and reconciling thousands would delay the connections.
func (r *reconciler) canAwaitReadBack(k key) bool {
	if r.reconnected.Load() {
		return false
	}
	d, service := r.Cache.Dispositions.Get(r.HubNamespace, disposition.Name(k.ID.UID)), r.Cache.Services.Get(k.Namespace, k.ID.Name)
	if d == nil || d.Status.Outcome != v1alpha1.OutcomeActive || service == nil || service.UID != k.ID.UID || r.isUrgent(k) {
		return false
	}
	plane := r.Cache.Planes.Get("", d.Spec.DataPlane)
	_, done := r.readBacks.of(d.Spec.DataPlane, d.Spec.Generation)
	return !done && plane != nil && plane.Status.Registration.Phase == v1alpha1.RegistrationActive && plane.Status.Ready &&
		plane.Status.Registration.Generation == d.Spec.Generation
}

// endReconnectTime enqueues the placements whose cluster has not been read back in time.
func (r *reconciler) endReconnectTime() {
	r.reconnected.Store(true)
	for _, d := range r.Cache.Dispositions.List() {
		if _, done := r.readBacks.of(d.Spec.DataPlane, d.Spec.Generation); !done {
			r.enqueueHeld(d)
		}
	}
}

func (r *reconciler) runReadBack(ctx context.Context) {
	defer time.AfterFunc(reconnectTime, r.endReconnectTime).Stop()
	loop := controller.NewLoop("read-back", r.readBackPlane)
	r.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			loop.Add(change.Plane)
		}
	})
	r.Cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) { loop.Add(plane.Name) })
	loop.Run(ctx, readBackWorkers)
}

func (r *reconciler) readBackPlane(ctx context.Context, name string) (time.Duration, error) {
	plane := r.Cache.Planes.Get("", name)
	if plane == nil || plane.Status.Registration.Binding == nil || plane.Status.Registration.Binding.KubeSystemUID == "" {
		r.readBacks.Delete(name)
		return 0, nil
	}
	registration, source := plane.Status.Registration, plane.Spec.Source
	here := v1alpha1.ServiceDispositionSpec{
		Project:   v1alpha1.Incarnation{Name: source.Namespace, UID: source.ProjectUID},
		Cluster:   v1alpha1.Incarnation{Name: source.Name, UID: source.UID},
		DataPlane: name,
		Binding:   *registration.Binding,
	}
	seen := r.Connector.Plane(name)
	if last, done := r.readBacks.of(name, registration.Generation); (done && last.unverified == len(seen.Unverified)) || seen.Binding != bindingOf(here) {
		return 0, nil
	}
	instructions := r.Connector.Instructions(name)
	if instructions == nil {
		return 0, nil
	}

	done := readBack{generation: registration.Generation, instructions: map[types.UID]protocol.Instruction{}, unverified: len(seen.Unverified)}
	for _, signed := range instructions {
		if signed.Instruction.Action == protocol.ActionRemoveArchives {
			continue
		}
		if err := r.accountFor(ctx, signedPlacement(signed, here)); err != nil {
			return 0, err
		}
		done.instructions[signed.Instruction.Instance.UID] = signed.Instruction
	}
	if slices.ContainsFunc(instructions, func(s protocol.Signed) bool { return s.Audience.Generation > done.generation }) {
		// The registrar raises the plane's generation past that one, and its write enqueues the plane again.
		return 0, nil
	}
	r.readBacks.Store(name, done)
	r.enqueueWaiting(here.Project.Name)
	r.enqueueHeld(r.Cache.Dispositions.By(controller.ByPlane, name)...)
	return 0, nil
}

func signedPlacement(signed protocol.Signed, placement v1alpha1.ServiceDispositionSpec) v1alpha1.ServiceDispositionSpec {
	instance := signed.Instruction.Instance
	placement.Service = v1alpha1.Incarnation{Name: instance.Name, UID: instance.UID}
	placement.Plan, placement.InstanceNamespace = instance.Plan, instance.Namespace
	placement.Generation, placement.Reserved = signed.Audience.Generation, v1alpha1.ServiceSize(signed.Instruction.Size)
	return placement
}

// accountFor gives a disposition and a charge to an instance that the hub has forgotten.
// The disposition comes first, because the audit would release a charge that has none.
func (r *reconciler) accountFor(ctx context.Context, placement v1alpha1.ServiceDispositionSpec) error {
	name, dispositions := disposition.Name(placement.Service.UID), r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace)
	if cached := r.Cache.Dispositions.Get(r.HubNamespace, name); cached != nil && cached.Status.Cause != v1alpha1.ReasonHubRestored {
		return nil
	}
	d, err := apiresult.Found(dispositions.Get(ctx, name, metav1.GetOptions{}))
	if apierrors.IsStoreReadError(err) {
		// The disposition exists. The plane's other placements must not wait until it is readable.
		return nil
	} else if err != nil {
		return err
	}
	if d == nil {
		if collected, err := r.Ledger.Collected(ctx, placement.Service.UID); collected || err != nil {
			return err
		}
		if d, err = dispositions.Create(ctx, disposition.Forgotten(placement, time.Now()), metav1.CreateOptions{}); err != nil {
			return err
		}
		r.Events.Eventf(d, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored,
			"Service %s/%s was placed after the snapshot. Its instance is left as it is", placement.Project.Name, placement.Service.Name)
	}
	if !d.Status.Unresolved() {
		return nil
	}
	// An unreadable charge need not be restored: it already stops all growth in its Project.
	if err := r.Ledger.Restore(ctx, d.Spec); !errors.Is(err, ledger.ErrUnreadable) {
		return err
	}
	return nil
}

// catchUpAfterEtcdRestore moves a deployment past an instruction that a restore of etcd has made the hub forget.
// Whatever that instruction has grown exists already, so it is charged even if there is no room.
func catchUpAfterEtcdRestore(ctx context.Context, s *scope) error {
	if !s.Active() || !s.Watched || s.Deployment == nil {
		return nil
	}
	spec, next := s.Disposition.Spec, s.Deployment.Spec
	read, done := s.readBacks.of(spec.DataPlane, spec.Generation)
	if !done {
		return errNotReadBack
	}
	if inCluster, exists := read.instructions[spec.InstanceUID()]; exists {
		next = deployment.CatchUp(next, inCluster, ptr.Deref(s.Service, v1alpha1.ManagedService{}).Generation, s.Now)
	} else if s.Instance.Delivered == 0 && s.Instance.Status.Receipt != nil {
		next = deployment.CatchUpWithFence(next, s.Now)
	}
	if next.Sequence == s.Deployment.Spec.Sequence {
		return nil
	}

	if charge := deployment.Charge(next); !accounting.Covers(spec.Reserved, charge) {
		spec.Reserved = accounting.Envelope(spec.Reserved, charge)
		if err := s.Ledger.Restore(ctx, spec); err != nil {
			return err
		}
		if err := s.writeReserved(ctx, spec.Reserved); err != nil {
			return err
		}
	}
	if err := s.writeDeployment(ctx, next); err != nil {
		return err
	}
	s.Events.Event(s.Disposition, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored, "The cluster was ahead of the hub's records, which now follow it")
	if s.Service != nil {
		for _, b := range next.ForgottenBindings {
			s.Events.Eventf(s.Service, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored,
				"The ServiceBinding of the Secret %s/%s (role %s) is newer than the snapshot. The Secret stays; create the binding again", b.Secret.Namespace, b.Secret.Name, b.Role)
		}
	}
	return nil
}
