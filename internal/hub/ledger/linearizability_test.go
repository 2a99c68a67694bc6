package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// The model shares no code with the ledger. Six services compete for four
// names, three plan slots and ten units of storage; compute is never short.
const (
	modelServices = 6
	modelNames    = 4
	modelSlots    = 3
	modelBudget   = 10

	done, deposed, notReserved = "done", "deposed", "not reserved"
)

// units holds what each service is charged; 0 is no reservation.
type units [modelServices]int

type call struct {
	verb           string
	service, units int
}

func (state units) apply(c call) (units, any) {
	var slots, used int
	nameTaken := false
	for service, held := range state {
		if held > 0 && service != c.service {
			slots, used = slots+1, used+held
			nameTaken = nameTaken || service%modelNames == c.service%modelNames
		}
	}
	held := state[c.service]
	switch {
	case c.verb == "read":
		return state, state
	case c.verb == "release":
		c.units = 0
	case c.verb == "reserve" && held > 0:
		return state, done
	case c.verb == "reserve" && nameTaken:
		return state, v1alpha1.ReasonPredecessorUnresolved
	case c.verb == "reserve" && slots >= modelSlots:
		return state, v1alpha1.ReasonPlanQuotaExceeded
	case c.verb == "resize" && held == 0:
		return state, notReserved
	case c.units > held && used+c.units > modelBudget:
		return state, v1alpha1.ReasonReservationRejected
	}
	state[c.service] = c.units
	return state, done
}

var model = porcupine.Model{
	Init: func() any { return units{} },
	Step: func(state, input, output any) (bool, any) {
		if output == deposed {
			return true, state
		}
		next, want := state.(units).apply(input.(call))
		return output == want, next
	},
}

func perform(ctx context.Context, l *Ledger, c call) (any, error) {
	uidOf := func(service int) types.UID { return types.UID(fmt.Sprint("uid-", service)) }
	r := reservation(fmt.Sprint("name-", c.service%modelNames), size(1, "1m", "1Mi", fmt.Sprint(10*c.units, "Gi")))
	r.Service.UID = uidOf(c.service)

	var err error
	switch c.verb {
	case "reserve":
		_, err = l.Reserve(ctx, r, modelSlots)
	case "resize":
		err = l.Resize(ctx, project, r.Service.UID, r.Reserved)
	case "release":
		err = l.Release(ctx, project, r.Service.UID)
	default:
		book, err := l.Of(ctx, project.UID)
		var state units
		for service := range state {
			storage := book.Reservations[uidOf(service)].Reserved.Storage
			state[service] = int(storage.Value() / (10 * gi))
		}
		return state, err
	}

	var refused *refusal.Refusal
	switch {
	case errors.As(err, &refused):
		return refused.Reason, nil
	case errors.Is(err, election.ErrDeposed):
		return deposed, nil
	case errors.Is(err, ErrNotReserved):
		return notReserved, nil
	default:
		return done, err
	}
}

func TestConcurrentChangesAreLinearizableAcrossLeaders(t *testing.T) {
	const clients, callsEach, callsPerTerm = 6, 150, 25
	first, etcd := newLedger(t)
	var leader atomic.Pointer[Ledger]
	leader.Store(first)

	var clock atomic.Int64
	var mu sync.Mutex
	var history []porcupine.Operation
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			// Like a real leader, a client learns that it was deposed only by failing.
			l := leader.Load()
			for i := range callsEach {
				c := call{
					verb:    []string{"reserve", "reserve", "resize", "resize", "release", "read"}[random.IntN(6)],
					service: random.IntN(modelServices), units: 1 + random.IntN(6),
				}
				began := clock.Add(1)
				output, err := perform(t.Context(), l, c)
				operation := porcupine.Operation{ClientId: client, Input: c, Output: output, Call: began, Return: clock.Add(1)}
				if client == 0 && i%callsPerTerm == callsPerTerm-1 && err == nil {
					var successor *Ledger
					if successor, err = takeOver(t.Context(), etcd); err == nil {
						leader.Store(successor)
					}
				}
				if err != nil {
					t.Error(err)
					return
				}
				if output == deposed {
					l = leader.Load()
				}
				mu.Lock()
				history = append(history, operation)
				mu.Unlock()
			}
		})
	}
	running.Wait()

	if result := porcupine.CheckOperationsTimeout(model, history, apitest.Patience); result != porcupine.Ok {
		t.Errorf("the history of %d calls is %s", len(history), result)
	}
	seen := map[any]bool{}
	for _, operation := range history {
		seen[operation.Output] = true
	}
	for _, output := range []string{done, deposed, notReserved, v1alpha1.ReasonPredecessorUnresolved, v1alpha1.ReasonPlanQuotaExceeded, v1alpha1.ReasonReservationRejected} {
		if !seen[output] {
			t.Errorf("no call ended as %q, so the history does not test that rule", output)
		}
	}
}
