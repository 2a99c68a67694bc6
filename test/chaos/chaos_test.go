// Package chaos runs random users against two hub replicas while it breaks
// things, and has package history judge all that was stored and shown.
//
// The seed fixes each user's and each injector's choices. It cannot fix their
// timing, so a failed run keeps its logs and stores.
package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/servicehub/servicehub/test/bench/results"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

var (
	seed        = flag.Uint64("seed", 1, "Seed of every random choice; 0 picks one.")
	faultGoal   = flag.Int("faults", 25, "Faults to inject. The run also goes on until it has had one of each kind.")
	projects    = flag.Int("projects", 2, "Projects at work, each with a cluster.")
	timeLimit   = flag.Duration("time-limit", 5*time.Minute, "Time in which to inject the faults.")
	resultsFile = flag.String("results", "", "File to merge chaos_faults and chaos_violations into.")
)

func TestMain(m *testing.M) { sandboxtest.Main(m.Run) }

func TestNothingIsLostUnderFaults(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("seed %d", *seed)
	r := start(t)

	r.openProjects(*projects)
	faulty, cancel := context.WithTimeout(t.Context(), *timeLimit)
	defer cancel()
	began := time.Now()
	r.workUnderFaults(faulty, *faultGoal)
	lasted := time.Since(began)
	r.awaitConvergence()

	violations, tally := r.history.Violations(), r.history.Tally()
	t.Logf("faults in %s: %s", lasted.Round(time.Second), r.faults)
	t.Logf("requests: %s", r.requests)
	t.Logf("judged: %+v", tally)
	t.Logf("%d faults, %d violations", r.faults.total(), len(violations))
	for _, violation := range violations {
		t.Error(violation)
	}
	if len(violations) == 0 && !r.hasInjected(*faultGoal) {
		t.Errorf("the run did not reach %d faults, and one of each kind, within %s", *faultGoal, *timeLimit)
	}
	if tally.Instances == 0 || tally.WatchEvents == 0 || tally.Acknowledged == 0 || len(tally.Succeeded) == 0 {
		t.Error("the users achieved too little for the run to prove anything")
	}
	if *resultsFile != "" {
		r.must(results.Merge(*resultsFile, map[string]float64{
			"chaos_faults": float64(r.faults.total()), "chaos_violations": float64(len(violations)),
		}))
	}
}
