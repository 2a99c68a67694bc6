// Package history judges a run by what was stored, asked for and shown.
//
// It does no I/O and shares no rule with the hub. The facts come from several
// sources, each in its own order. A rule about one source is judged as the facts
// arrive. A rule that spans two is judged by Audit, once both have caught up.
package history

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Rule is a promise that holds whatever fails.
type Rule string

const (
	WritesLast          Rule = "no acknowledged write is lost"
	LimitsHold          Rule = "no budget or plan limit is exceeded"
	LedgerMatches       Rule = "the ledger equals the held dispositions"
	InstancesAreHeld    Rule = "no instance is without a disposition"
	AdoptionIsSingle    Rule = "an instance is adopted only on request, and managed and charged once"
	DestructionIsSigned Rule = "nothing is destroyed without a signed grant"
	NothingIsRemade     Rule = "no database is made again empty"
	OperationsRunOnce   Rule = "no operation runs twice"
	ProjectsAreApart    Rule = "no view crosses a Project"
	WatchesAreWhole     Rule = "a view's watch has no gap or repeat"
	WorkEnds            Rule = "writes stop"
)

// Violation is a broken rule, with its evidence.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s", v.Rule, v.Detail) }

// Limits are the same for every Project and plane of a run.
type Limits struct {
	// ServicesPerPlan holds the plans that have a limit.
	ServicesPerPlan map[string]int
	CPUMillis       int64
	StorageBytes    int64
}

// Mark is a point in the order in which a History learnt its facts.
type Mark int

// History is safe for concurrent use.
type History struct {
	limits Limits
	keys   []ed25519.PublicKey

	mu         sync.Mutex
	violations []Violation
	// deferred holds the checks that wait for an audit. judged counts those that have run.
	deferred []func()
	judged   Mark

	// The hub's etcd. Reservations and dispositions are keyed by the service's UID.
	writes       int
	lastWrite    string
	objects      map[string]*object
	written      map[int64]types.UID
	events       map[feed][]Event
	reservations map[types.UID]v1alpha1.ServiceDispositionSpec
	dispositions map[types.UID]*v1alpha1.ServiceDisposition
	operations   map[types.UID]*v1alpha1.ServiceOperation
	// targets maps a restore's UID to that of the service which it has made.
	targets map[types.UID]types.UID

	// moving is the predecessor whose charge an adoption must take away at the revision movingAt.
	moving   types.UID
	movingAt int64

	// The tenant clusters, by the UID of the service that the instance was made for.
	instances map[types.UID]*instance
	granted   sets.Set[types.UID]
	databases map[types.UID]*database

	// The users.
	acknowledged int
	kept         map[types.UID]string
	consents     map[Consent]sets.Set[types.UID]
	watches      []*Watch
}

// New takes the public keys that the hub signs with.
func New(limits Limits, keys []ed25519.PublicKey) *History {
	return &History{
		limits: limits, keys: keys,
		objects:      map[string]*object{},
		written:      map[int64]types.UID{},
		events:       map[feed][]Event{},
		reservations: map[types.UID]v1alpha1.ServiceDispositionSpec{},
		dispositions: map[types.UID]*v1alpha1.ServiceDisposition{},
		instances:    map[types.UID]*instance{},
		granted:      sets.New[types.UID](),
		databases:    map[types.UID]*database{},
		operations:   map[types.UID]*v1alpha1.ServiceOperation{},
		targets:      map[types.UID]types.UID{},
		kept:         map[types.UID]string{},
		consents:     map[Consent]sets.Set[types.UID]{},
	}
}

// Mark returns the present point.
func (h *History) Mark() Mark {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.judged + Mark(len(h.deferred))
}

// Audit judges the facts up to mark. The caller must first have recorded all that the stores held when
// mark was taken.
func (h *History) Audit(mark Mark) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; h.judged < mark; h.judged++ {
		h.deferred[0]()
		h.deferred = h.deferred[1:]
	}
}

// Report adds a violation that the caller saw for itself.
func (h *History) Report(rule Rule, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.violate(rule, format, args...)
}

// Violations returns all that were found so far, each once.
func (h *History) Violations() []Violation {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.violations)
}

func (h *History) atAudit(check func()) { h.deferred = append(h.deferred, check) }

func (h *History) violate(rule Rule, format string, args ...any) {
	if v := (Violation{rule, fmt.Sprintf(format, args...)}); !slices.Contains(h.violations, v) {
		h.violations = append(h.violations, v)
	}
}

// Tally says how much there was to judge.
type Tally struct {
	Writes, Acknowledged, Instances, DeletionGrants, WatchEvents, Resolutions int
	Outcomes                                                                  map[v1alpha1.Outcome]int
	// Succeeded counts operations.
	Succeeded map[v1alpha1.OperationType]int
	// LastWrite is the key in the hub's etcd that changed last.
	LastWrite string
}

// Tally counts the facts so far.
func (h *History) Tally() Tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	tally := Tally{
		Writes: h.writes, LastWrite: h.lastWrite, Acknowledged: h.acknowledged,
		Instances: len(h.instances), DeletionGrants: len(h.granted), Outcomes: map[v1alpha1.Outcome]int{},
		Succeeded: map[v1alpha1.OperationType]int{},
	}
	for _, o := range h.operations {
		if o.Status.Phase == v1alpha1.OperationSucceeded {
			tally.Succeeded[o.Spec.Type]++
		}
	}
	for _, d := range h.dispositions {
		tally.Outcomes[d.Status.Outcome]++
		if d.Status.Resolution != nil {
			tally.Resolutions++
		}
	}
	for _, w := range h.watches {
		tally.WatchEvents += w.delivered
	}
	return tally
}
