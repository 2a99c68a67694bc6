// Package chaos runs random users against two hub replicas while it breaks
// things, and has package history judge all that was stored and shown.
//
// The seed fixes each user's and each saboteur's choices. It cannot fix their
// timing, so a failed run keeps its logs and stores.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/test/bench/results"
)

var (
	seed        = flag.Uint64("seed", 1, "Seed of every random choice; 0 picks one.")
	faultGoal   = flag.Int("faults", 25, "Faults to inject. The run also goes on until it has had one of each kind.")
	projects    = flag.Int("projects", 2, "Projects at work, each with a cluster.")
	timeLimit   = flag.Duration("time-limit", 5*time.Minute, "Time in which to inject the faults.")
	resultsFile = flag.String("results", "", "File to merge chaos_faults and chaos_violations into.")
)

func TestNothingIsLostUnderFaults(t *testing.T) {
	// Clients complain about every outage.
	klog.SetLogger(logr.Discard())
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("seed %d", *seed)
	r := start(t, stateDir(t))

	r.openProjects(*projects)
	faulty, cancel := context.WithTimeout(t.Context(), *timeLimit)
	defer cancel()
	began := time.Now()
	r.workUnderFaults(faulty, *faultGoal)
	lasted := time.Since(began)
	r.settle()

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
	if tally.Instances == 0 || tally.WatchEvents == 0 || tally.Acknowledged == 0 {
		t.Error("the users achieved too little for the run to prove anything")
	}
	if *resultsFile != "" {
		r.must(results.Merge(*resultsFile, map[string]float64{
			"chaos_faults": float64(r.faults.total()), "chaos_violations": float64(len(violations)),
		}))
	}
}

// stateDir is like t.TempDir, but is kept if the test fails.
func stateDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "servicehub-chaos-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			fmt.Fprintln(os.Stderr, "Logs and state are kept in", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
