// Package delivery decides which ClusterProfiles should select a cluster, and when Sveltos should deliver one again. It is pure.
//
// Sveltos delivers a profile once, and does not notice what is deleted afterwards. It does deliver
// again when a value that the profile refers to changes. So the value of each label here is a time,
// the shipped profiles refer to it, and the hub renews it while what they install is missing.
package delivery

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// RunnerLabel selects a cluster for the runner. A family's name has no dot, so no family label can be one of these.
const RunnerLabel = v1alpha1.FamilyLabelPrefix + "servicehub.runner"

// OperatorLabels returns the labels that select a cluster for a family's engine operator. A cluster has at most one.
// The early one has a profile of its own, so that an upgrade can go to about a tenth of the clusters first.
func OperatorLabels(family string) (early, rest string) {
	return v1alpha1.FamilyLabelPrefix + family + ".operator-early", v1alpha1.FamilyLabelPrefix + family + ".operator"
}

// inherited is the value for an operator that release 0.1.0 installed. It lacks the annotation by
// which the runner knows the platform's own, until the profile has been delivered over it.
const inherited = "0"

const (
	minRetry = 30 * time.Second
	maxRetry = time.Hour
	// operatorPatience is how long an installed operator may fail before it is delivered again, which restarts it.
	operatorPatience = 2 * time.Minute
)

// Input is what is known of one cluster.
type Input struct {
	Cluster types.UID
	// Labels are the CAPI Cluster's, under v1alpha1.FamilyLabelPrefix.
	Labels   map[string]string
	Families []string
	// Consented means that labels may be added and renewed. Ended means that the cluster is no longer registered.
	Consented, Ended bool
	// Inherits means that release 0.1.0 registered the cluster, and that it has never had these labels.
	Inherits bool
	// SilentSince is zero unless the cluster answers and its runner does not.
	SilentSince time.Time
	// Reported is nil unless the runner has a current report. FailingSince is when an operator began to fail its probe.
	Reported     []protocol.Family
	FailingSince time.Time
	Now          time.Time
}

// Changes maps a label to its new value, which is empty to remove it.
type Changes map[string]string

// Removes reports whether a label is removed.
func (c Changes) Removes() bool { return slices.Contains(slices.Collect(maps.Values(c)), "") }

// Decide returns the changes that are due, and the time until another may be, or zero.
func Decide(in Input) (Changes, time.Duration) {
	d := decision{Input: in, changes: Changes{}}
	// Where no runner looks at an operator, the tenant could replace it unnoticed, and an upgrade would take theirs over.
	for label := range in.Labels {
		if family, _, ours := strings.Cut(strings.TrimPrefix(label, v1alpha1.FamilyLabelPrefix), "."); ours &&
			(in.Ended || label != RunnerLabel && !slices.Contains(in.Families, family)) {
			d.changes[label] = ""
		}
	}
	if in.Ended || len(in.Families) == 0 {
		return d.changes, 0
	}
	if !d.has(RunnerLabel) {
		d.stamp(RunnerLabel)
	} else if !in.SilentSince.IsZero() {
		d.retry(RunnerLabel, in.SilentSince, 0)
	}
	for _, family := range in.Families {
		d.operator(family)
	}
	if !in.Consented {
		maps.DeleteFunc(d.changes, func(_, value string) bool { return value != "" })
	}
	return d.changes, d.next
}

type decision struct {
	Input
	changes Changes
	next    time.Duration
}

// operator selects the cluster only once its runner has said that there is no operator, or only the platform's.
func (d *decision) operator(family string) {
	early, rest := OperatorLabels(family)
	label := rest
	if !d.has(rest) && (d.has(early) || crc32.ChecksumIEEE([]byte(d.Cluster))%10 == 0) {
		label = early
	}
	var seen protocol.Family
	if i := slices.IndexFunc(d.Reported, func(f protocol.Family) bool { return f.Name == family }); i >= 0 {
		seen = d.Reported[i]
	}
	switch value, selected := d.Labels[label]; {
	case d.Inherits && !d.has(RunnerLabel) && d.has(v1alpha1.FamilyLabelPrefix+family):
		d.changes[label] = inherited
	case seen.Operator == "":
	case seen.Operator == protocol.OperatorOfTenant:
		if selected && value != inherited {
			d.changes[label] = ""
		}
	case !selected || value == inherited:
		d.stamp(label)
	case seen.Operator == protocol.OperatorAbsent:
		d.retry(label, d.FailingSince, 0)
	case !seen.Admission.OK:
		d.retry(label, d.FailingSince, operatorPatience)
	}
}

func (d *decision) has(label string) bool {
	_, found := d.Labels[label]
	return found
}

func (d *decision) stamp(label string) { d.changes[label] = strconv.FormatInt(d.Now.Unix(), 10) }

// retry waits as long after the last delivery as the trouble had lasted before it, so the waits double.
func (d *decision) retry(label string, since time.Time, patience time.Duration) {
	seconds, _ := strconv.ParseInt(d.Labels[label], 10, 64)
	last := time.Unix(seconds, 0)
	pause := min(max(last.Sub(since), minRetry, patience), maxRetry)
	if wait := max(last.Add(pause).Sub(d.Now), since.Add(patience).Sub(d.Now)); wait <= 0 {
		d.stamp(label)
	} else if d.next == 0 || wait < d.next {
		d.next = wait
	}
}
