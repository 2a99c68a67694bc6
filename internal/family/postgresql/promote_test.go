package postgresql

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/servicehub/servicehub/internal/protocol"
)

func TestOnlyAFitStandbyIsPromotedAndNeverASecondTime(t *testing.T) {
	const second, third = "192.0.2.2:9187", "192.0.2.3:9187"
	type change = func(*observation)
	edit := func(address string, edit func(*sample)) change {
		return func(o *observation) {
			s := o.samples[address]
			edit(&s)
			o.samples[address] = s
		}
	}
	primaries := func(current, target string) change {
		return func(o *observation) { o.Status.CurrentPrimary, o.Status.TargetPrimary = current, target }
	}
	silent, cut := func(s *sample) { *s = sample{} }, func(s *sample) { s.streaming = false }
	unwell := func(o *observation) { o.Status.Phase = "Failing over" }
	switchover, failover := protocol.Promote{From: 1}, protocol.Promote{From: 1, Forced: true}

	for name, c := range map[string]struct {
		asked   protocol.Promote
		changes []change
		want    string
	}{
		"the standby with the most WAL":         {switchover, nil, "promote 3"},
		"the named standby":                     {protocol.Promote{From: 1, Target: 2}, nil, "promote 2"},
		"a switchover to one that streams":      {switchover, []change{edit(third, cut)}, "promote 2"},
		"a switchover to one that does not":     {protocol.Promote{From: 1, Target: 3}, []change{edit(third, cut)}, "leave 0"},
		"a switchover of an unwell cluster":     {switchover, []change{unwell}, "leave 0"},
		"a failover needs no stream":            {failover, []change{unwell, edit(second, cut), edit(third, cut)}, "promote 3"},
		"a failover with no standby":            {failover, []change{edit(second, silent), edit(third, silent)}, "leave 0"},
		"a failover that the operator has done": {failover, []change{primaries("orders-2", "orders-2")}, "leave 2"},
		"one that the operator is doing":        {failover, []change{primaries("orders-1", "orders-2")}, "wait"},
		"one that the operator cannot decide":   {failover, []change{primaries("orders-1", "pending")}, "promote 3"},
		"one whose target has died":             {failover, []change{primaries("orders-1", "orders-3"), edit(third, silent)}, "promote 2"},
	} {
		o := healthyObservation(t)
		o.addInstance("replica")
		o.Spec.Instances, o.Status.ReadyInstances = 3, 3
		for i, address := range []string{second, third} {
			o.samples[address] = sample{answered: true, up: true, queried: true, standby: true, streaming: true, progress: progress{received: int64(i)}}
		}
		for _, change := range c.changes {
			change(&o)
		}
		got := "wait"
		if decision, decided := o.decidePromotion(c.asked); decided && decision.Replaces != nil {
			got = fmt.Sprint("promote ", decision.Target)
		} else if decided {
			got = fmt.Sprint("leave ", decision.Target)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestARecordedPromotionIsPendingOnlyUntilTheTargetMoves(t *testing.T) {
	c := healthyPair(t).cluster
	c.Status.TargetPrimaryTimestamp = "before"
	recorded, err := json.Marshal(promotion{Operation: "operation", Target: 2, Replaces: new("before")})
	if err != nil {
		t.Fatal(err)
	}
	c.Annotations[promotionAnnotation] = string(recorded)
	if !c.lastPromotion().pendingIn(c) || c.promotionProgress().Ended {
		t.Error("a runner that crashed after its decision would not carry it out")
	}
	// The primary has moved there and back.
	c.Status.TargetPrimaryTimestamp = "after"
	if c.lastPromotion().pendingIn(c) || !c.promotionProgress().Ended {
		t.Error("the promotion would run again")
	}
}
