package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// transitions is the phase table. The walks must use all of it, and nothing else.
var transitions = map[v1alpha1.RegistrationPhase][]v1alpha1.RegistrationPhase{
	"":            {bootstrapping},
	bootstrapping: {active, suspended, retiringHeld, planeLost},
	active:        {suspended, revoking, retiringHeld, planeLost},
	suspended:     {bootstrapping, active, revoking, retiringHeld, planeLost},
	revoking:      {active, retiringHeld, planeLost},
	retiringHeld:  {retired, planeLost},
	retired:       {bootstrapping, planeLost},
	planeLost:     {bootstrapping},
}

// walk is one random history, and what its checks remember.
type walk struct {
	*sim
	random *rand.Rand
	serial int
	// served is the generation that each grant was bound to.
	served map[types.UID]int64
	// spent are the grants that existed when a recorded consent ended.
	spent map[types.UID]bool
}

type event struct {
	weight int
	happen func(*walk)
}

func (k *walk) chance(oneIn int) bool { return k.random.IntN(oneIn) == 0 }

func (k *walk) uid(prefix string) types.UID {
	k.serial++
	return types.UID(fmt.Sprint(prefix, k.serial))
}

func (k *walk) families() []string {
	return [][]string{{"postgresql"}, {"postgresql"}, {"postgresql", "valkey"}, {"valkey"}}[k.random.IntN(4)]
}

var events = []event{
	{30, func(k *walk) { k.grant(string(k.uid("grant")), k.families()...) }},
	{30, func(k *walk) {
		if len(k.Grants) > 0 {
			k.deleteGrant(k.Grants[k.random.IntN(len(k.Grants))].Name)
		}
	}},
	{4, func(k *walk) {
		if len(k.Grants) > 0 {
			k.Grants[k.random.IntN(len(k.Grants))].DeletionTimestamp = new(storedTime(k.Now))
		}
	}},
	{20, func(k *walk) {
		if k.Source.Cluster.Presence == observed.Present {
			k.cluster().Families = k.families()
			if k.optIn(); k.chance(4) {
				k.optOut()
			}
		}
	}},
	{20, func(k *walk) {
		k.connection = []ConnectionState{ConnectionUp, ConnectionUp, ConnectionDown, ConnectionUnknown}[k.random.IntN(4)]
	}},
	{8, func(k *walk) { k.chainBroken = k.chance(4) }},
	{8, func(k *walk) {
		k.Gate = []Gate{GateOpen, GateOpen, GateOpen, GateDisabled, GatePreflightFailed}[k.random.IntN(5)]
	}},
	{8, func(k *walk) { k.Placements = Placements{Active: k.random.IntN(2), Unresolved: k.random.IntN(3) / 2} }},
	{8, func(k *walk) {
		k.Requests = Requests{DeclareLost: k.chance(5), AbandonRelease: []string{"gone", "", "", ""}[k.random.IntN(4)]}
	}},
	{8, func(k *walk) { k.releasable = k.chance(2) }},
	{15, func(k *walk) {
		k.advance([]time.Duration{time.Millisecond, window / 2, stall, grace}[k.random.IntN(4)])
	}},
	{5, func(k *walk) {
		k.Periods.RevocationGrace = time.Duration(k.random.IntN(4)) * grace / 2
		k.Periods.ReceiptWindow = time.Duration(1+k.random.IntN(3)) * window
	}},
	{1, func(k *walk) { k.existing.Cluster.UID = k.uid("capi") }},
	{1, func(k *walk) { k.existing.ControlPlane.UID = k.uid("tcp") }},
	{1, func(k *walk) { k.existing.KubeSystemUID = k.uid("kube-system") }},
	{1, func(k *walk) {
		switch {
		case k.cluster().Deleting:
			k.deleteCluster()
		case k.Source.Cluster.Presence == observed.Present:
			k.cluster().Deleting = true
		}
	}},
	{1, func(k *walk) {
		if k.chance(2) && !k.projectEnding() {
			k.deleteProject()
		}
	}},
}

func (k *walk) randomEvent() {
	total := 0
	for _, e := range events {
		total += e.weight
	}
	pick := k.random.IntN(total)
	for _, e := range events {
		if pick -= e.weight; pick < 0 {
			e.happen(k)
			break
		}
	}
	// A grant that exists while the consent stands also exists at its withdrawal.
	if r := k.record; r.Grant != nil && r.Live() && Withdrawal(r, k.Inputs) == "" {
		for _, grant := range k.Grants {
			k.spent[grant.UID] = true
		}
	}
}

// partlyUnreadable makes random parts of the inputs unreadable.
func (k *walk) partlyUnreadable(in Inputs) Inputs {
	if k.chance(2) {
		in.Source.Project = kubedc.Seen[kubedc.Project]{}
	}
	if k.chance(2) {
		in.Source.Cluster = kubedc.Seen[kubedc.Cluster]{}
	}
	if k.chance(2) {
		in.Source.Chain = kubedc.Chain{}
	}
	if k.chance(2) {
		in.Source.Bound = kubedc.BoundObjects{}
	}
	return in
}

func TestInvariantsHoldInRandomHistories(t *testing.T) {
	used := map[[2]v1alpha1.RegistrationPhase]bool{}
	for seed := range uint64(1500) {
		k := &walk{sim: newSim(t), random: rand.New(rand.NewPCG(seed, 0)), served: map[types.UID]int64{}, spent: map[types.UID]bool{}}
		for i := range 200 {
			// The registrar may miss several events, as during a failover.
			for range k.random.IntN(3) {
				k.randomEvent()
			}
			before, truth := k.record, k.observe()
			seen := truth
			if k.chance(6) {
				seen = k.partlyUnreadable(truth)
			}
			k.step(seen)
			used[[2]v1alpha1.RegistrationPhase{before.Phase, k.record.Phase}] = true
			if broken := slices.Concat(k.checkOrder(before), k.checkConsent(before, seen), k.checkEvidence(before, seen, truth)); len(broken) > 0 {
				t.Fatalf("seed %d, step %d: %s\nbefore: %+v\nafter:  %+v", seed, i, strings.Join(broken, "; "), before, k.record)
			}
		}
	}
	for from, targets := range transitions {
		for _, to := range targets {
			if !used[[2]v1alpha1.RegistrationPhase{from, to}] {
				t.Errorf("no history went from %q to %s", from, to)
			}
		}
	}
}

func (k *walk) checkOrder(before Record) (broken unmet) {
	after := k.record
	broken.add("the phase table has no such transition", before.Phase != after.Phase && !slices.Contains(transitions[before.Phase], after.Phase))
	broken.add("the generation fell", after.Generation < before.Generation)
	broken.add("an ended plane came back in the same generation", before.Ended() && !after.Ended() && after.Generation == before.Generation)
	broken.add("the grace was extended", before.Revocation != nil && after.Revocation != nil && before.Revocation.Deadline.Before(&after.Revocation.Deadline))
	broken.add("the grace was dropped without a new grant", before.Revocation != nil && after.Revocation == nil && *before.Grant == *after.Grant)
	broken.add("the receipt window was extended", before.ReceiptDeadline != nil && !after.Ended() &&
		(after.ReceiptDeadline == nil || before.ReceiptDeadline.Before(after.ReceiptDeadline)))
	broken.add("the watermark fell", before.GrantWatermark != nil && (after.GrantWatermark == nil || after.GrantWatermark.Before(before.GrantWatermark)))
	broken.add("the binding changed within a generation", before.Binding != nil && before.Generation == after.Generation &&
		(after.Binding.Cluster != before.Binding.Cluster || after.Binding.ControlPlane != before.Binding.ControlPlane))
	return broken
}

func (k *walk) checkConsent(before Record, seen Inputs) (broken unmet) {
	after := k.record
	if after.Phase == active {
		grant := seen.grant(after.Grant.UID)
		broken.add("Active without a live grant", grant == nil || grant.DeletionTimestamp != nil || grant.Status.Phase != v1alpha1.GrantBound)
		broken.add("Active without the annotation", seen.Source.Cluster.Presence != observed.Unreadable && !seen.optedIn())
		broken.add("became Active without seeing the annotation and the binding", before.Phase != active && (!seen.optedIn() || !seen.bindingHolds(after)))
	}
	if after.Grant != nil && (before.Grant == nil || *before.Grant != *after.Grant) {
		_, servedBefore := k.served[after.Grant.UID]
		broken.add("a grant was bound twice", servedBefore)
		broken.add("a grant that existed at a withdrawal was bound", k.spent[after.Grant.UID])
		broken.add("a grant was bound through a closed gate", seen.Gate != GateOpen)
		k.served[after.Grant.UID] = after.Generation
	}
	broken.add("a grant serves a second generation", after.Grant != nil && k.served[after.Grant.UID] != after.Generation)
	return broken
}

// checkEvidence checks each irreversible step against the true state, of which the registrar may have seen only a part.
func (k *walk) checkEvidence(before Record, seen, truth Inputs) (broken unmet) {
	after := k.record
	if after.Reason != before.Reason || after.Phase != before.Phase {
		switch after.Reason {
		case v1alpha1.ReasonSourceDeleted:
			broken.add("an unreadable cluster was taken for deleted", !truth.clusterGone())
		case v1alpha1.ReasonProjectDeleting:
			broken.add("an unreadable Project was taken for deleted", !truth.projectEnding())
		case v1alpha1.ReasonIncarnationChanged:
			broken.add("an unreadable binding was taken for changed", before.Phase != retiringHeld && *before.Binding == k.existing)
		case v1alpha1.ReasonOptInRemoved:
			broken.add("an unreadable annotation was taken for removed", before.Live() && truth.optedIn() && !slices.ContainsFunc(k.Grants, before.withdrawnBefore))
		}
	}
	if before.ReleasePending() && after.RemoteRelease.State == v1alpha1.RemoteReleaseIncarnationGone {
		broken.add("an unreadable control plane was taken for gone",
			before.Binding.ControlPlane == k.existing.ControlPlane && before.Binding.KubeSystemUID == k.existing.KubeSystemUID)
	}
	broken.add("Retired with an Active disposition", before.Phase == retiringHeld && after.Phase == retired && truth.Placements.Active > 0)
	broken.add("an unreadable source made the plane removable", Removable(after, seen) && !Removable(after, truth))
	return broken
}
