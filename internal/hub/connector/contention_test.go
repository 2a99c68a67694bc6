package connector

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

func TestABusyPlaneHoldsUpNoOther(t *testing.T) {
	m := NewManager(nil, Options{})
	m.SetInstance("busy", "a", remote.Intent{})
	busy := m.planeNamed("busy")
	busy.mu.Lock()
	defer busy.mu.Unlock()
	go m.SetInstance("busy", "b", remote.Intent{})

	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 10_000 {
			m.SetInstance("other", "c", remote.Intent{})
			m.ForgetInstance("other", "c")
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatal("the other plane waits for the busy one")
	}
}

func TestTheFirstNotesAreKeptInAnyOrderOfArrival(t *testing.T) {
	var all []protocol.Note
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(5 * maxNotes) {
		all = append(all, protocol.NewNote(protocol.SourceEngine, "", fmt.Sprint(i)))
	}
	got := keepLowest(nil, all)
	slices.SortFunc(all, compareNotes)
	if !slices.Equal(got, all[:maxNotes]) {
		t.Errorf("kept %v", got)
	}
}
