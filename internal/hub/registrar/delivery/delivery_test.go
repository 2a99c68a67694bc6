package delivery

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const family = "postgresql"

var (
	now         = time.Unix(1_000_000, 0)
	early, rest = OperatorLabels(family)
)

func ago(d time.Duration) string { return strconv.FormatInt(now.Add(-d).Unix(), 10) }

// settled has had its runner and the platform's operator for a day.
func settled() Input {
	return Input{
		Cluster: "not-early", Families: []string{family}, Consented: true, Now: now,
		Labels:   map[string]string{v1alpha1.FamilyLabelPrefix + family: v1alpha1.Enabled, RunnerLabel: ago(24 * time.Hour), rest: ago(24 * time.Hour)},
		Reported: []protocol.Family{{Name: family, Operator: protocol.OperatorOfPlatform, Admission: protocol.Passed()}},
	}
}

func TestAClusterIsSelectedForWhatItLacksAndNeverForWhatTheTenantHas(t *testing.T) {
	type change = func(*Input)
	type changes = []change
	without := func(label string) change { return func(in *Input) { delete(in.Labels, label) } }
	operator := func(owner protocol.OperatorOwner) change { return func(in *Input) { in.Reported[0].Operator = owner } }
	failingFor := func(d time.Duration) change {
		return func(in *Input) { in.Reported[0].Admission, in.FailingSince = protocol.Check{}, now.Add(-d) }
	}
	unreported := func(in *Input) { in.Reported = nil }
	silent := func(in *Input) { in.Reported, in.SilentSince = nil, now }
	withdrawn := func(in *Input) { in.Consented = false }
	inheritedLabel := func(in *Input) { in.Labels[rest] = inherited }
	stamp := ago(0)

	for name, c := range map[string]struct {
		changes changes
		want    Changes
	}{
		"nothing is missing":             {nil, Changes{}},
		"the runner comes first":         {changes{without(RunnerLabel), without(rest), unreported}, Changes{RunnerLabel: stamp}},
		"no operator":                    {changes{without(rest), operator(protocol.OperatorAbsent)}, Changes{rest: stamp}},
		"a runner that could not look":   {changes{without(rest), operator("")}, Changes{}},
		"the tenant's operator":          {changes{without(rest), operator(protocol.OperatorOfTenant), failingFor(time.Hour)}, Changes{}},
		"the tenant has replaced ours":   {changes{operator(protocol.OperatorOfTenant)}, Changes{rest: ""}},
		"a deleted operator":             {changes{operator(protocol.OperatorAbsent), failingFor(0)}, Changes{rest: stamp}},
		"an operator that restarts":      {changes{failingFor(time.Minute)}, Changes{}},
		"an operator that stays down":    {changes{failingFor(operatorPatience)}, Changes{rest: stamp}},
		"a silent runner":                {changes{silent}, Changes{RunnerLabel: stamp}},
		"a silent runner and no consent": {changes{silent, withdrawn}, Changes{}},
		"a removal needs no consent":     {changes{operator(protocol.OperatorOfTenant), withdrawn}, Changes{rest: ""}},
		"a retired plane":                {changes{func(in *Input) { in.Ended = true }}, Changes{RunnerLabel: "", rest: ""}},
		"a family that was dropped":      {changes{func(in *Input) { in.Families = nil }}, Changes{rest: ""}},
		"a cluster of release 0.1.0": {changes{without(RunnerLabel), without(rest), operator(""), func(in *Input) { in.Inherits = true }},
			Changes{RunnerLabel: stamp, rest: inherited}},
		"an early cluster of release 0.1.0": {changes{without(RunnerLabel), without(rest), func(in *Input) { in.Inherits, in.Cluster = true, "early-6" }},
			Changes{RunnerLabel: stamp, early: inherited}},
		"its operator is not marked yet": {changes{inheritedLabel, operator(protocol.OperatorOfTenant)}, Changes{}},
		"its operator is marked":         {changes{inheritedLabel}, Changes{rest: stamp}},
	} {
		in := settled()
		for _, change := range c.changes {
			change(&in)
		}
		if got, _ := Decide(in); !cmp.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDeliveriesToASilentRunnerSlowDown(t *testing.T) {
	in := settled()
	in.Reported, in.SilentSince = nil, now
	var waits []time.Duration
	for range 10 {
		changes, _ := Decide(in)
		in.Labels[RunnerLabel] = changes[RunnerLabel]
		_, wait := Decide(in)
		waits, in.Now = append(waits, wait), in.Now.Add(wait)
	}
	if got := fmt.Sprint(waits); got != "[30s 30s 1m0s 2m0s 4m0s 8m0s 16m0s 32m0s 1h0m0s 1h0m0s]" {
		t.Error(got)
	}
}

func TestAboutATenthOfTheClustersIsEarly(t *testing.T) {
	count := 0
	for i := range 1000 {
		in := settled()
		in.Cluster = types.UID(fmt.Sprint("uid-", i))
		delete(in.Labels, rest)
		if changes, _ := Decide(in); changes[early] != "" {
			count++
		}
	}
	if count < 70 || count > 130 {
		t.Errorf("%d of 1000 are early", count)
	}
}
