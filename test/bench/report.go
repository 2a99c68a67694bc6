package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// target is the bound that a figure should keep.
type target struct {
	bound  float64
	atMost bool
}

var targets = map[string]target{
	"project_list_speedup":        {bound: 4},
	"project_list_growth":         {bound: 1.3, atMost: true},
	"full_list_speedup":           {bound: 10},
	"namespaced_crd_list_speedup": {bound: 1.3},
	"write_speedup":               {bound: 2},
	"bare_create_speedup":         {bound: 1.2},
	"get_slowdown":                {bound: 1, atMost: true},
	"memory_ratio":                {bound: 0.25, atMost: true},

	"cpu_ms_per_registration":  {bound: 30, atMost: true},
	"cpu_ms_per_placement":     {bound: 20, atMost: true},
	"register_p99_s":           {bound: 0.25, atMost: true},
	"dispatch_p99_s":           {bound: 0.1, atMost: true},
	"dispatch_p99_noisy_ratio": {bound: 2, atMost: true},
	"dispatch_p99_onset_ratio": {bound: 3, atMost: true},
	"dispatch_p99_hung_ratio":  {bound: 2, atMost: true},
	"rss_kib_per_plane":        {bound: 300, atMost: true},
	"idle_cores":               {bound: 0.25, atMost: true},
	"failover_s":               {bound: 45, atMost: true},
	"failover_phase_changes":   {bound: 0, atMost: true},
	"project_sweep_growth":     {bound: 1.5, atMost: true},

	// At four fifths of its limit the hub holds its size by collecting garbage more often, in the end without a pause.
	"peak_memory_share":          {bound: 0.8, atMost: true},
	"failover_peak_memory_share": {bound: 0.8, atMost: true},

	"own_projects_p99_ms": {bound: 50, atMost: true},
	"console_page_p99_ms": {bound: 200, atMost: true},
}

func (t target) judge(value float64) string {
	relation, met := ">=", value >= t.bound
	if t.atMost {
		relation, met = "<=", value <= t.bound
	}
	if met {
		return fmt.Sprintf("%s %v met", relation, t.bound)
	}
	return fmt.Sprintf("%s %v MISSED", relation, t.bound)
}

type figure struct {
	key    string
	value  float64
	detail string
}

// report collects the figures of one run.
type report struct {
	planes  int
	figures []figure
}

func (r *report) add(key string, value float64, detail string, args ...any) {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64) // It was just formatted.
	r.figures = append(r.figures, figure{key, rounded, fmt.Sprintf(detail, args...)})
}

func (r *report) values(suffix string) map[string]float64 {
	values := map[string]float64{}
	for _, f := range r.figures {
		values[f.key+suffix] = f.value
	}
	return values
}

func (r *report) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nKEY\tVALUE\tTARGET\tFROM")
	for _, f := range r.figures {
		verdict := "-"
		if t, ok := targets[f.key]; ok {
			verdict = t.judge(f.value)
		} else if f.key == "planes" {
			verdict = target{bound: float64(r.planes)}.judge(f.value)
		}
		fmt.Fprintf(table, "%s\t%v\t%s\t%s\n", f.key, f.value, verdict, f.detail)
	}
	_ = table.Flush() // There is nowhere else to report a failed write.
}

// timings are the durations of repeated operations.
type timings []time.Duration

// percentile is by nearest rank, so it is always a duration that was observed.
func (t timings) percentile(p float64) time.Duration {
	rank := int(math.Ceil(p * float64(len(t)) / 100))
	return slices.Sorted(slices.Values(t))[max(rank, 1)-1].Round(time.Microsecond)
}

func (t timings) median() time.Duration { return t.percentile(50) }
func (t timings) p99() time.Duration    { return t.percentile(99) }

func (t timings) String() string {
	return fmt.Sprintf("median %s, p99 %s, worst %s of %d", t.median(), t.p99(), t.percentile(100), len(t))
}

func ratio[T time.Duration | float64](a, b T) float64 { return float64(a) / float64(b) }
