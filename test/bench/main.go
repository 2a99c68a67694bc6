// Command bench measures the hub. docs/operators/performance.md explains the figures.
//
//	bench api     compares the API with a CRD of the same schema
//	bench scale   runs the hub against thousands of fake tenant clusters
//	bench sweep   compares the cost of resyncing a large Project and a small one
//	bench console times the list of a user's Projects, and the console's largest page
//	bench chart   draws the figures that the first two have recorded
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/servicehub/servicehub/test/bench/results"
)

// settings are the flags that the benchmarks share.
type settings struct {
	bin, results, profiles   string
	planes, samples, backups int
	idle                     time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	usage := errors.New("usage: bench api|scale|sweep|console|chart [flags]")
	if len(args) == 0 {
		return usage
	}
	var s settings
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&s.results, "results", results.DefaultPath, "File of the figures.")

	var measure func(context.Context, settings, *report) error
	var fullSize int
	switch args[0] {
	case "api":
		measure, fullSize = compareWithCRD, apiPlanes
		flags.IntVar(&s.samples, "samples", 1000, "Requests behind each median or percentile.")
	case "scale":
		measure, fullSize = runAtScale, scalePlanes
		flags.IntVar(&s.samples, "samples", 500, "Services behind each percentile. Half as many clusters are registered.")
		flags.DurationVar(&s.idle, "idle", 2*time.Minute, "Time for which the hub is observed at rest. The default holds one of each periodic check, and one garbage collection.")
		flags.IntVar(&s.backups, "backups", 0, "Daily backups that each service has taken, at most 7. With any, the recorded keys end in _with_<backups>_backups.")
	case "sweep":
		measure, fullSize = compareSweeps, sweepPlanes
		flags.IntVar(&s.samples, "samples", 5, "Resyncs of each Project.")
	case "console":
		measure, fullSize = timeConsole, consolePlanes
		flags.IntVar(&s.samples, "samples", 200, "Requests behind each percentile.")
	case "chart":
		_ = flags.Parse(args[1:]) // It exits on an error.
		return drawChart(os.Stdout, s.results)
	default:
		return usage
	}
	flags.StringVar(&s.bin, "bin", "bin", "Folder of the built programs.")
	flags.StringVar(&s.profiles, "profiles", "", "Folder for the hub's CPU and heap profiles of each step. Taking them slows the hub, so no figure is recorded.")
	flags.IntVar(&s.planes, "planes", fullSize, "Number of planes. With another than the default, the recorded keys end in _at_<planes>.")
	_ = flags.Parse(args[1:]) // It exits on an error.
	if s.planes < minPlanes || s.planes%minPlanes != 0 || s.samples < 2 {
		return fmt.Errorf("-planes must be a multiple of %d, and -samples at least 2", minPlanes)
	}

	// This process shares the cores with the hub, so it trades memory for fewer garbage collections.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(8 << 30)
	r := &report{planes: s.planes}
	err := measure(ctx, s, r)
	r.print(os.Stdout)
	if s.profiles != "" {
		return err
	}
	suffix := ""
	if s.planes != fullSize {
		suffix = fmt.Sprintf("_at_%d", s.planes)
	}
	if s.backups > 0 {
		suffix += fmt.Sprintf("_with_%d_backups", s.backups)
	}
	// A run is long, so what it measured before a failure is kept.
	return errors.Join(err, results.Merge(s.results, r.values(suffix)))
}
