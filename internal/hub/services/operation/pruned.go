package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// PruneAt is when a finished operation may be deleted. One that was created again starts a new retention.
func PruneAt(o *Operation, retention time.Duration) time.Time {
	from := o.CreationTimestamp.Time
	if completed := o.Status.CompletedAt; completed != nil && completed.After(from) {
		from = completed.Time
	}
	// A stored time has lost its fraction of a second.
	return from.Add(retention + time.Second)
}

// Prune returns what to keep of a finished operation.
func Prune(o *Operation) accounting.PrunedOperation {
	status := *o.Status.DeepCopy()
	status.Conditions = nil
	return accounting.PrunedOperation{Name: o.Name, Request: requestDigest(o), Status: status}
}

// requestDigest is stored, so every release must give a manifest the same one.
func requestDigest(o *Operation) string {
	// The request was decoded from JSON, so these cannot fail. The second encoding sorts the keys of free-form parameters.
	encoded, _ := json.Marshal([]any{o.Spec.Type, o.Spec.Parameters, o.Spec.Restore})
	var request any
	_ = json.Unmarshal(encoded, &request)
	encoded, _ = json.Marshal(request)
	digest := sha256.Sum256(encoded)
	return hex.EncodeToString(digest[:16])
}

// earlierRun finds the pruned operation that a new one repeats: it has the same name, key and request.
func (in Inputs) earlierRun(o *Operation) *accounting.PrunedOperation {
	i := slices.IndexFunc(in.Pruned, func(p accounting.PrunedOperation) bool { return p.Name == o.Name && p.Request == requestDigest(o) })
	if i < 0 {
		return nil
	}
	return &in.Pruned[i]
}

// Repeats reports whether Next gives the operation the result of a pruned one.
func Repeats(o *Operation, in Inputs) bool {
	return in.earlierRun(o) != nil
}

// replay gives the operation its earlier result, even a failure. A tool that keeps the manifest applied then sees no difference after pruning.
func replay(o *Operation, earlier accounting.PrunedOperation, now time.Time) v1alpha1.ServiceOperationStatus {
	status := *earlier.Status.DeepCopy()
	status.ObservedGeneration = o.Generation
	const note = "This is the result of an earlier run; the operation was pruned, and has not run again. "
	status.Message = note + strings.TrimPrefix(status.Message, note)
	status.Conditions = []metav1.Condition{readyCondition(status, now)}
	setStalled(&status, now)
	return status
}
