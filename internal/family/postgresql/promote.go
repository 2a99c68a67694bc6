package postgresql

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// A promotion takes two writes: an annotation that records the decision, and the Cluster's status, which carries it out.
// The second is made only while the status has the target time that the first has recorded. Every change of primary
// moves that time, so a runner that crashes between the two, or loses its own record, still promotes only once.

const promotionAnnotation = "services.kube-dc.com/promotion"

// promotion is the value of promotionAnnotation.
type promotion struct {
	Operation types.UID `json:"operation"`
	// Target is 0 if no standby was fit.
	Target int32 `json:"target,omitempty"`
	// Replaces is the status's targetPrimaryTimestamp at the decision. It is nil if there was nothing to carry out.
	Replaces *string `json:"replaces,omitempty"`
}

// lastPromotion is the zero value if there was none.
func (c *cluster) lastPromotion() (last promotion) {
	if json.Unmarshal([]byte(c.Annotations[promotionAnnotation]), &last) != nil {
		return promotion{}
	}
	return last
}

func (p promotion) pendingIn(c *cluster) bool {
	return p.Replaces != nil && *p.Replaces == c.Status.TargetPrimaryTimestamp
}

func (c *cluster) promotionProgress() protocol.Promotion {
	last := c.lastPromotion()
	return protocol.Promotion{Operation: last.Operation, Target: last.Target, Ended: last.Operation != "" && !last.pendingIn(c) && !c.changingPrimary()}
}

// standbys returns the ordinals of those that answer.
func (o observation) standbys() (ordinals []int32) {
	for _, pod := range o.instances {
		if s := o.samples[metricsAddress(&pod)]; s.queried && s.standby && pod.Name != o.Status.CurrentPrimary {
			ordinals = append(ordinals, o.ordinal(pod.Name))
		}
	}
	slices.Sort(ordinals)
	return ordinals
}

func (o observation) memberName(ordinal int32) string { return fmt.Sprintf("%s-%d", o.Name, ordinal) }

// decidePromotion returns false while the operator promotes a running instance itself. Two must never be promoted at once.
func (o observation) decidePromotion(asked protocol.Promote) (decision promotion, decided bool) {
	decision.Operation = asked.Operation
	sampleOf := func(ordinal int32) sample { return o.samples[metricsAddress(o.instance(o.memberName(ordinal)))] }
	switch current := o.ordinal(o.Status.CurrentPrimary); {
	case o.changingPrimary() && sampleOf(o.ordinal(o.Status.TargetPrimary)).up:
		return decision, false
	case !o.changingPrimary() && (asked.Target == current || asked.Target == 0 && asked.From != current):
		decision.Target = current
		return decision, true
	}
	fit := slices.DeleteFunc(o.standbys(), func(ordinal int32) bool {
		// A standby waits for the old primary's last WAL only if it streams from it.
		losesNothing := o.settled() && sampleOf(ordinal).streaming
		return cmp.Or(asked.Target, ordinal) != ordinal || !asked.Forced && !losesNothing
	})
	if len(fit) > 0 {
		decision.Target = slices.MaxFunc(fit, func(a, b int32) int { return cmp.Compare(sampleOf(a).progress.received, sampleOf(b).progress.received) })
		decision.Replaces = new(o.Status.TargetPrimaryTimestamp)
	}
	return decision, true
}

func (a *adapter) promote(ctx context.Context, w workload, asked *protocol.Promote) error {
	if last := w.lastPromotion(); asked == nil || last.Operation == asked.Operation && !last.pendingIn(w.cluster) {
		return nil
	}
	// The old primary has no say, and may not answer.
	addresses := slices.DeleteFunc(w.metricsAddresses(), func(address string) bool { return address == metricsAddress(w.instance(w.Status.CurrentPrimary)) })
	reading, _ := a.monitor.read(ctx, addresses, 0)
	o := observation{workload: w, samples: reading.samples}
	decision, decided := o.decidePromotion(*asked)
	if !decided {
		return &family.Problem{Reason: protocol.ReasonFailingOver}
	}
	encoded, _ := json.Marshal(decision) // It holds only plain values.
	recorded, err := a.annotate(ctx, w.cluster, map[string]string{promotionAnnotation: string(encoded)})
	if err != nil || decision.Replaces == nil {
		return err
	}
	// This is what "kubectl cnpg promote" writes.
	target := o.memberName(decision.Target)
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"targetPrimary": %q, "targetPrimaryTimestamp": %q, "phase": %q, "phaseReason": %q}}`,
		recorded.ResourceVersion, target, time.Now().UTC().Format(metav1.RFC3339Micro), phaseSwitchover, "Switching over to "+target)
	_, err = a.client.Resource(clusters).Namespace(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: family.FieldManager}, "status")
	return family.WriteProblem(err)
}
