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
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// After a restore of the hub's etcd, a cluster knows more than the hub. So
// nothing is placed on a plane or sent to it until this term has read back the
// hub's own signed instructions there, and accounted for each. No term outlasts
// a restore, so once is enough for each instruction.

const (
	readBackWorkers = 4
	// reconnectTime is the start of a term, in which it reaches its clusters.
	reconnectTime = time.Minute
)

// errNotReadBack ends a pass quietly. The read-back wakes it again.
var errNotReadBack = errors.New("the plane's instructions have not been read back")

// readBacks holds a readBack for each plane's name.
type readBacks struct {
	sync.Map
}

// readBack is what a cluster held when a generation first reached it in this term.
type readBack struct {
	generation   int64
	instructions map[types.UID]protocol.Instruction
	// unverified counts the instructions that could not be read back. They can be once their signing key has returned.
	unverified int
}

func (r *readBacks) of(plane string, generation int64) (readBack, bool) {
	stored, _ := r.Load(plane)
	done, exists := stored.(readBack)
	return done, exists && done.generation == generation
}

// canAwaitReadBack is true of a running placement that a new term has no news of
// and nobody waits for. Visiting thousands of those would only delay their connections.
func (p *placer) canAwaitReadBack(k key) bool {
	if p.reconnected.Load() {
		return false
	}
	d, service := p.Cache.Dispositions.Get(p.HubNamespace, disposition.Name(k.ID.UID)), p.Cache.Services.Get(k.Namespace, k.ID.Name)
	if d == nil || d.Status.Outcome != v1alpha1.OutcomeActive || service == nil || service.UID != k.ID.UID || p.isUrgent(k) {
		return false
	}
	plane := p.Cache.Planes.Get("", d.Spec.DataPlane)
	_, done := p.readBacks.of(d.Spec.DataPlane, d.Spec.Generation)
	return !done && plane != nil && plane.Status.Registration.Phase == v1alpha1.RegistrationActive && plane.Status.Ready &&
		plane.Status.Registration.Generation == d.Spec.Generation
}

// endReconnectTime visits the placements whose read-back has not come.
func (p *placer) endReconnectTime() {
	p.reconnected.Store(true)
	for _, d := range p.Cache.Dispositions.List() {
		if _, done := p.readBacks.of(d.Spec.DataPlane, d.Spec.Generation); !done {
			p.wakeHeld(d)
		}
	}
}

func (p *placer) runReadBack(ctx context.Context) {
	defer time.AfterFunc(reconnectTime, p.endReconnectTime).Stop()
	loop := controller.NewLoop("read-back", p.readBackPlane)
	p.Connector.Subscribe(func(change remote.Change) {
		if change.Instance == "" {
			loop.Add(change.Plane)
		}
	})
	p.Cache.Planes.OnChange(ctx, func(plane *v1alpha1.ServiceDataPlane) { loop.Add(plane.Name) })
	loop.Run(ctx, readBackWorkers)
}

func (p *placer) readBackPlane(ctx context.Context, name string) (time.Duration, error) {
	plane := p.Cache.Planes.Get("", name)
	if plane == nil || plane.Status.Registration.Binding == nil || plane.Status.Registration.Binding.KubeSystemUID == "" {
		p.readBacks.Delete(name)
		return 0, nil
	}
	registration, source := plane.Status.Registration, plane.Spec.Source
	here := v1alpha1.ServiceDispositionSpec{
		Project:   v1alpha1.Incarnation{Name: source.Namespace, UID: source.ProjectUID},
		Cluster:   v1alpha1.Incarnation{Name: source.Name, UID: source.UID},
		DataPlane: name,
		Binding:   *registration.Binding,
	}
	seen := p.Connector.Plane(name)
	if last, done := p.readBacks.of(name, registration.Generation); (done && last.unverified == len(seen.Unverified)) || seen.Binding != bindingOf(here) {
		return 0, nil
	}
	instructions := p.Connector.Instructions(name)
	if instructions == nil {
		return 0, nil
	}

	done := readBack{generation: registration.Generation, instructions: map[types.UID]protocol.Instruction{}, unverified: len(seen.Unverified)}
	for _, signed := range instructions {
		if err := p.accountFor(ctx, placementOf(signed, here)); err != nil {
			return 0, err
		}
		done.instructions[signed.Instruction.Instance.UID] = signed.Instruction
	}
	if slices.ContainsFunc(instructions, func(s protocol.Signed) bool { return s.Audience.Generation > done.generation }) {
		// The registrar moves the plane past that generation, which brings it here again.
		return 0, nil
	}
	p.readBacks.Store(name, done)
	p.wakeWaiting(here.Project.Name)
	p.wakeHeld(p.Cache.Dispositions.By(controller.ByPlane, name)...)
	return 0, nil
}

func placementOf(signed protocol.Signed, placement v1alpha1.ServiceDispositionSpec) v1alpha1.ServiceDispositionSpec {
	instance := signed.Instruction.Instance
	placement.Service = v1alpha1.Incarnation{Name: instance.Name, UID: instance.UID}
	placement.Plan, placement.InstanceNamespace = instance.Plan, instance.Namespace
	placement.Generation, placement.Reserved = signed.Audience.Generation, v1alpha1.ServiceSize(signed.Instruction.Size)
	return placement
}

// accountFor holds an instance that the hub has forgotten. The disposition
// comes first, because the audit would free a charge that has none.
func (p *placer) accountFor(ctx context.Context, placement v1alpha1.ServiceDispositionSpec) error {
	name, dispositions := disposition.Name(placement.Service.UID), p.Client.ServicesV1alpha1().ServiceDispositions(p.HubNamespace)
	if cached := p.Cache.Dispositions.Get(p.HubNamespace, name); cached != nil && cached.Status.Cause != v1alpha1.ReasonHubRestored {
		return nil
	}
	d, err := found(dispositions.Get(ctx, name, metav1.GetOptions{}))
	if apierrors.IsStoreReadError(err) {
		// It has a disposition, and the plane's other placements must not wait for that to be mended.
		return nil
	} else if err != nil {
		return err
	}
	if d == nil {
		if collected, err := p.Ledger.Collected(ctx, placement.Service.UID); collected || err != nil {
			return err
		}
		if d, err = dispositions.Create(ctx, disposition.Forgotten(placement, time.Now()), metav1.CreateOptions{}); err != nil {
			return err
		}
		p.Events.Eventf(d, corev1.EventTypeWarning, v1alpha1.ReasonHubRestored,
			"Service %s/%s was placed after the snapshot. Its instance is left as it is", placement.Project.Name, placement.Service.Name)
	}
	if !d.Status.Unresolved() {
		return nil
	}
	// An unreadable charge stops all growth in its Project, so it holds as much as a restored one.
	if err := p.Ledger.Restore(ctx, d.Spec); !errors.Is(err, ledger.ErrUnreadable) {
		return err
	}
	return nil
}

// catchUp moves a deployment past what the cluster holds. What has grown there
// exists already, and is charged whether or not there is room.
func (s *pass) catchUp(ctx context.Context) error {
	if !s.live() {
		return nil
	}
	placement := s.Disposition.Spec
	read, done := s.readBacks.of(placement.DataPlane, placement.Generation)
	if s.Watched = s.Watched && done; !s.Watched || s.Deployment == nil {
		return nil
	}

	next := s.Deployment.Spec
	if held, exists := read.instructions[s.ID.UID]; exists {
		next = deployment.CatchUp(next, held, ptr.Deref(s.Service, v1alpha1.ManagedService{}).Generation, s.Now)
	} else if s.Instance.Delivered == 0 && s.Instance.Status.Receipt != nil {
		next = deployment.CatchUpWithFence(next, s.Now)
	}
	if next.Sequence == s.Deployment.Spec.Sequence {
		return nil
	}

	if !accounting.Covers(placement.Reserved, next.Configuration.Size) {
		placement.Reserved = accounting.Envelope(placement.Reserved, next.Configuration.Size)
		if err := s.Ledger.Restore(ctx, placement); err != nil {
			return err
		}
		if err := s.writeReserved(ctx, placement.Reserved); err != nil {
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
