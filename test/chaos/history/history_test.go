package history

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	first, second, third types.UID = "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002", "00000000-0000-0000-0000-000000000003"
	project, cluster     types.UID = "project", "cluster"
)

// scene plays the stores and the users. It starts with the service "first" placed and running.
type scene struct {
	*History
	t        *testing.T
	key      ed25519.PrivateKey
	revision int64
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	s.History = New(Limits{ServicesPerPlan: map[string]int{"dev": 2}, CPUMillis: 8000, StorageBytes: 100 << 30}, []ed25519.PublicKey{protocol.PublicKey(s.key)})
	s.Created(s.service(1, nil))
	s.reserve(placement(first))
	s.outcome(first, v1alpha1.OutcomeActive, nil)
	s.NamespaceIs(cluster, first, Running)
	return s
}

func placement(service types.UID) v1alpha1.ServiceDispositionSpec {
	return v1alpha1.ServiceDispositionSpec{
		Project: v1alpha1.Incarnation{UID: project}, Cluster: v1alpha1.Incarnation{UID: cluster},
		Service: v1alpha1.Incarnation{Name: string(service), UID: service}, Plan: "dev",
		Reserved: v1alpha1.ServiceSize{Instances: 1, CPU: resource.MustParse("1"), Storage: resource.MustParse("10Gi")},
	}
}

func (s *scene) store(key string, value any) {
	var data []byte
	var err error
	if value != nil {
		data, err = json.Marshal(value)
	}
	if s.revision++; err == nil {
		err = s.Stored(s.revision, key, data)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

const serviceKey = v1alpha1.GroupName + "/managedservices/acme/db"

func (s *scene) service(edits int, deleted *metav1.Time) *v1alpha1.ManagedService {
	service := &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{
		UID: first, DeletionTimestamp: deleted, Annotations: map[string]string{EditsAnnotation: strconv.Itoa(edits)},
	}}
	s.store(serviceKey, service)
	service.ResourceVersion = strconv.FormatInt(s.revision, 10)
	return service
}

func reservationKey(service types.UID) string {
	return "ledger/project/reservations/" + string(service)
}

func (s *scene) reserve(r v1alpha1.ServiceDispositionSpec) {
	s.store(reservationKey(r.Service.UID), map[string]any{"reservation": r})
}

// reserveChanged reserves for the second service.
func (s *scene) reserveChanged(change func(*v1alpha1.ServiceDispositionSpec)) {
	r := placement(second)
	change(&r)
	s.reserve(r)
}

func (s *scene) outcome(service types.UID, outcome v1alpha1.Outcome, resolution *v1alpha1.Resolution) Event {
	s.store(v1alpha1.GroupName+"/servicedispositions/hub/"+string(service), v1alpha1.ServiceDisposition{
		ObjectMeta: metav1.ObjectMeta{Name: string(service)}, Spec: placement(service),
		Status: v1alpha1.ServiceDispositionStatus{Outcome: outcome, DispatchedAt: new(metav1.Now()), Resolution: resolution},
	})
	return Event{watch.Modified, string(service), s.revision}
}

// handOver ends the first service as Adopted, by the second.
func (s *scene) handOver() {
	s.store(v1alpha1.GroupName+"/servicedispositions/hub/"+string(first), v1alpha1.ServiceDisposition{
		Spec:   placement(first),
		Status: v1alpha1.ServiceDispositionStatus{Outcome: v1alpha1.OutcomeAdopted, DispatchedAt: new(metav1.Now()), Successor: &v1alpha1.Successor{ServiceUID: second}},
	})
}

// succeed writes the disposition of a service that has adopted the first one's instance.
func (s *scene) succeed(service types.UID, outcome v1alpha1.Outcome) v1alpha1.ServiceDispositionSpec {
	spec := placement(first)
	spec.Service.UID, spec.Predecessor = service, &v1alpha1.Predecessor{ServiceUID: first, InstanceUID: first}
	s.store(v1alpha1.GroupName+"/servicedispositions/hub/"+string(service), v1alpha1.ServiceDisposition{Spec: spec, Status: v1alpha1.ServiceDispositionStatus{Outcome: outcome}})
	return spec
}

func (s *scene) adopt() {
	s.Allow(Adoption, first)
	s.handOver()
	s.reserve(s.succeed(second, v1alpha1.OutcomeActive))
	s.revision-- // The same transaction.
	s.store(reservationKey(first), nil)
}

func (s *scene) grantDeletion(key ed25519.PrivateKey) { s.grantDeletionAfter(key, 0) }

func (s *scene) grantDeletionAfter(key ed25519.PrivateKey, adoptedAt int64) {
	payload, err := protocol.Sign(key, protocol.Audience{Plane: "dp", Generation: 1}, protocol.Instruction{
		Action: protocol.ActionDelete, Sequence: 2, AdoptedAt: adoptedAt, Instance: protocol.Instance{UID: first, Name: "db", Namespace: "db", Family: "postgresql"},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	s.Instructed(payload)
}

// engine writes the first service's engine.
func (s *scene) engine(uid types.UID, deleted bool, change func(*engine)) {
	e := &engine{ObjectMeta: metav1.ObjectMeta{UID: uid, Labels: map[string]string{protocol.InstanceLabel: string(first)}}}
	e.Spec.ImageName = "postgresql:17.1"
	change(e)
	data, err := json.Marshal(e)
	if err := errors.Join(err, s.EngineIs(cluster, data, deleted)); err != nil {
		s.t.Fatal(err)
	}
}

func empty(*engine)      {}
func restored(e *engine) { e.Spec.Bootstrap.Recovery = &struct{}{} }
func upgraded(e *engine) { e.Spec.ImageName = "postgresql:18.0" }

func restartedAt(at string) func(*engine) {
	return func(e *engine) { e.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": at} }
}

func promotedBy(manager, at string) func(*engine) {
	return func(e *engine) {
		e.Status.TargetPrimaryTimestamp = at
		e.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:status":{"f:targetPrimaryTimestamp":{}}}`)}}
	}
}

// operation writes an accepted operation on the first service. Its type is also its UID.
func (s *scene) operation(kind v1alpha1.OperationType, phase v1alpha1.OperationPhase) {
	s.store(v1alpha1.GroupName+"/serviceoperations/acme/"+string(kind), v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(kind)}, Spec: v1alpha1.ServiceOperationSpec{Type: kind, ServiceUID: first},
		Status: v1alpha1.ServiceOperationStatus{Phase: phase, AcceptedAt: new(metav1.Now())},
	})
}

func (s *scene) restoreInto(target types.UID) {
	s.store(serviceKey+string(target), v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{UID: target},
		Spec:       v1alpha1.ManagedServiceSpec{RestoreFrom: &v1alpha1.RestoreSource{Operation: v1alpha1.Incarnation{UID: "restore"}}},
	})
}

func (s *scene) backUp() {
	if err := s.BackupBegan([]byte(`{"metadata":{"name":"b","labels":{"` + protocol.InstanceLabel + `":"i"}}}`)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) watch() *Watch {
	return s.Listed(Dispositions, project, s.revision, []string{string(first)})
}

func TestAnOrderlyLifeBreaksNoRule(t *testing.T) {
	s := newScene(t)
	w := s.watch()
	s.Acknowledged(s.service(2, nil))
	s.Deleting(first)
	s.Allow(Destruction, first)
	s.service(2, new(metav1.Now()))
	// The hub's etcd may be heard from before the tenant's.
	w.Delivered(s.outcome(first, v1alpha1.OutcomeDestroyed, nil))
	s.grantDeletion(s.key)
	s.NamespaceIs(cluster, first, Terminating)
	s.NamespaceIs(cluster, first, Gone)
	s.store(reservationKey(first), nil)
	s.store(serviceKey, nil)
	s.Audit(s.Mark())
	if found := append(s.Violations(), s.Unfinished()...); len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

func TestAnOrderlyAdoptionBreaksNoRule(t *testing.T) {
	s := newScene(t)
	s.adopt()
	s.Allow(Destruction, second)
	s.grantDeletionAfter(s.key, 1)
	s.NamespaceIs(cluster, first, Gone)
	s.succeed(second, v1alpha1.OutcomeDestroyed)
	s.store(reservationKey(second), nil)
	s.Audit(s.Mark())
	if found := append(s.Violations(), s.Unfinished()...); len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

func TestOperationsThatRunOnceBreakNoRule(t *testing.T) {
	s := newScene(t)
	s.engine("a", false, empty)
	s.PasswordIs(first, "owner", "old")
	for _, change := range []func(*engine){promotedBy(family.FieldManager, "1"), promotedBy("operator", "2"), upgraded, restartedAt("3")} {
		s.engine("a", false, change)
	}
	s.PasswordIs(first, "owner", "new")
	s.Allow(EngineDeletion, "a")
	s.engine("a", true, empty)
	s.engine("b", false, restored)
	// The tenant's etcd may be heard from before the hub's.
	for _, e := range []*effect{restart, promotion, rotation, replacement, conversion} {
		s.operation(e.causes[0], v1alpha1.OperationRunning)
		s.operation(e.causes[0], v1alpha1.OperationSucceeded)
	}
	s.Audit(s.Mark())
	if found := s.Violations(); len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

func TestEachRuleCanBeBroken(t *testing.T) {
	type spec = v1alpha1.ServiceDispositionSpec
	for name, c := range map[string]struct {
		broken Rule
		play   func(*scene)
	}{
		"an answer without a write": {WritesLast, func(s *scene) { s.Acknowledged(&metav1.ObjectMeta{UID: first, ResourceVersion: "99"}) }},
		"an edit undone":            {WritesLast, func(s *scene) { s.service(0, nil) }},
		"a deletion unasked":        {WritesLast, func(s *scene) { s.store(serviceKey, nil) }},
		"a final outcome changed": {WritesLast, func(s *scene) {
			s.outcome(second, v1alpha1.OutcomeWithdrawn, nil)
			s.outcome(second, v1alpha1.OutcomeDestroyed, nil)
		}},
		"a slot too many":            {LimitsHold, func(s *scene) { s.reserve(placement(second)); s.reserve(placement(third)) }},
		"a name taken twice":         {LimitsHold, func(s *scene) { s.reserveChanged(func(r *spec) { r.Service.Name = string(first) }) }},
		"too much storage":           {LimitsHold, func(s *scene) { s.reserveChanged(func(r *spec) { r.Reserved.Storage.Set(91 << 30) }) }},
		"too much CPU":               {LimitsHold, func(s *scene) { s.reserveChanged(func(r *spec) { r.Reserved.Instances = 8 }) }},
		"a release before its cause": {LedgerMatches, func(s *scene) { s.store(reservationKey(first), nil) }},
		"a hold without a charge":    {LedgerMatches, func(s *scene) { s.outcome(second, v1alpha1.OutcomeActive, nil) }},
		"a charge without a hold":    {LedgerMatches, func(s *scene) { s.reserve(placement(second)) }},
		"an unrecorded instance":     {InstancesAreHeld, func(s *scene) { s.NamespaceIs(cluster, second, Running) }},
		"Destroyed, and running":     {InstancesAreHeld, func(s *scene) { s.outcome(first, v1alpha1.OutcomeDestroyed, nil) }},
		"started after Withdrawn": {InstancesAreHeld, func(s *scene) {
			s.outcome(second, v1alpha1.OutcomeWithdrawn, nil)
			s.Audit(s.Mark())
			s.NamespaceIs(cluster, second, Running)
		}},
		"a cluster taken for deleted": {InstancesAreHeld, func(s *scene) { s.outcome(first, v1alpha1.OutcomeSourceDestroyed, nil) }},
		"a resolution from nowhere":   {InstancesAreHeld, func(s *scene) { s.outcome(first, v1alpha1.OutcomeRetained, &v1alpha1.Resolution{}) }},
		"a grant nobody asked for":    {DestructionIsSigned, func(s *scene) { s.grantDeletion(s.key) }},
		"a grant under another key": {DestructionIsSigned, func(s *scene) {
			s.Allow(Destruction, first)
			s.grantDeletion(ed25519.NewKeyFromSeed(slices.Repeat([]byte{1}, ed25519.SeedSize)))
			s.NamespaceIs(cluster, first, Terminating)
		}},
		"an adoption unasked":          {AdoptionIsSingle, (*scene).handOver},
		"an instance managed twice":    {AdoptionIsSingle, func(s *scene) { s.succeed(second, v1alpha1.OutcomeActive) }},
		"an instance adopted twice":    {AdoptionIsSingle, func(s *scene) { s.Allow(Adoption, first); s.handOver(); s.succeed(third, v1alpha1.OutcomeActive) }},
		"a fence lifted for nobody":    {AdoptionIsSingle, func(s *scene) { s.grantDeletionAfter(s.key, 1) }},
		"a charge dropped on the way":  {AdoptionIsSingle, func(s *scene) { s.Allow(Adoption, first); s.handOver(); s.store(reservationKey(first), nil) }},
		"adopted, Destroyed, running":  {InstancesAreHeld, func(s *scene) { s.adopt(); s.succeed(second, v1alpha1.OutcomeDestroyed) }},
		"a predecessor's wish granted": {DestructionIsSigned, func(s *scene) { s.Allow(Destruction, first); s.adopt(); s.grantDeletionAfter(s.key, 1) }},
		"a charge moved in two steps": {AdoptionIsSingle, func(s *scene) {
			s.Allow(Adoption, first)
			s.handOver()
			s.reserve(s.succeed(second, v1alpha1.OutcomeActive))
			s.store(reservationKey(first), nil)
		}},
		"an engine deleted unasked":   {DestructionIsSigned, func(s *scene) { s.engine("a", true, empty) }},
		"a second, empty engine":      {NothingIsRemade, func(s *scene) { s.engine("a", false, empty); s.engine("b", false, empty) }},
		"a restore that starts empty": {NothingIsRemade, func(s *scene) { s.engine("a", false, empty); s.restoreInto(first) }},
		"an engine restored unasked":  {OperationsRunOnce, func(s *scene) { s.engine("a", false, empty); s.engine("b", false, restored) }},
		"an upgrade unasked":          {OperationsRunOnce, func(s *scene) { s.engine("a", false, empty); s.engine("a", false, upgraded) }},
		"a promotion unasked": {OperationsRunOnce, func(s *scene) {
			s.engine("a", false, empty)
			s.engine("a", false, promotedBy(family.FieldManager, "1"))
		}},
		"a new password unasked":     {OperationsRunOnce, func(s *scene) { s.PasswordIs(first, "owner", "old"); s.PasswordIs(first, "owner", "new") }},
		"a backup taken twice":       {OperationsRunOnce, func(s *scene) { s.backUp(); s.backUp() }},
		"a restore with two targets": {OperationsRunOnce, func(s *scene) { s.restoreInto(second); s.restoreInto(third) }},
		"two restarts for one operation": {OperationsRunOnce, func(s *scene) {
			s.operation(v1alpha1.OperationRestart, v1alpha1.OperationRunning)
			for _, at := range []string{"", "1", "2"} {
				s.engine("a", false, restartedAt(at))
			}
		}},
		"an operation that starts again": {OperationsRunOnce, func(s *scene) {
			s.operation(v1alpha1.OperationRestart, v1alpha1.OperationSucceeded)
			s.operation(v1alpha1.OperationRestart, v1alpha1.OperationRunning)
		}},
		"another Project's item": {ProjectsAreApart, func(s *scene) { s.Listed(Dispositions, "other", s.revision, []string{string(first)}) }},
		"another Project's event": {ProjectsAreApart, func(s *scene) {
			s.Listed(Dispositions, "other", s.revision, nil).Delivered(s.outcome(first, v1alpha1.OutcomeActive, nil))
		}},
		"a list that lacks an item": {WatchesAreWhole, func(s *scene) { s.Listed(Dispositions, project, s.revision, nil) }},
		"a watch that falls silent": {WatchesAreWhole, func(s *scene) { s.watch(); s.outcome(first, v1alpha1.OutcomeRetained, nil) }},
		"a gap": {WatchesAreWhole, func(s *scene) {
			w := s.watch()
			s.outcome(first, v1alpha1.OutcomeActive, nil)
			w.Delivered(s.outcome(first, v1alpha1.OutcomeRetained, nil))
		}},
		"a repeat": {WatchesAreWhole, func(s *scene) {
			w, event := s.watch(), s.outcome(first, v1alpha1.OutcomeRetained, nil)
			w.Delivered(event)
			w.Delivered(event)
		}},
		"a deletion that hangs": {WorkEnds, func(s *scene) { s.Deleting(first); s.service(1, &metav1.Time{Time: time.Now()}) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.play(s)
			s.Audit(s.Mark())
			if found := append(s.Violations(), s.Unfinished()...); len(found) == 0 || found[0].Rule != c.broken {
				t.Errorf("found %v, want first: %s", found, c.broken)
			}
		})
	}
}
