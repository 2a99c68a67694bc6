package disposition

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Evidence is what has been observed about a placement. Its zero value proves nothing.
type Evidence struct {
	// Cancelled is the cause for which the hub ends the placement, if it does.
	Cancelled string
	// Asked is the detach or deletion that the hub has recorded. Without one, a receipt counts for nothing.
	Asked   *v1alpha1.DeploymentDeletion
	Receipt *protocol.Receipt
	// Namespace is the hub's own read of the instance's namespace, made after the instance was fenced.
	// The connector's readNamespace makes it, and only under the placement's cluster binding.
	Namespace observed.Presence
	// Source is the bound cluster.
	Source observed.Presence
	// Lost is the cause for which no receipt can come any more, if there is one.
	Lost string
}

// Advance applies the strongest piece of evidence that changes the outcome.
func Advance(status v1alpha1.ServiceDispositionStatus, e Evidence, now time.Time) v1alpha1.ServiceDispositionStatus {
	for _, fact := range e.facts() {
		if outcome := Next(status, fact.event); outcome != status.Outcome {
			status.Outcome, status.Cause, status.OutcomeAt = outcome, fact.cause, &metav1.Time{Time: now}
			if fact.event == Deleted {
				status.FinalBackupID = e.Receipt.FinalBackupID
			}
			break
		}
	}
	return status
}

type fact struct {
	event Event
	cause string
}

// facts lists the events that the evidence establishes, strongest first.
func (e Evidence) facts() []fact {
	var facts []fact
	add := func(established bool, event Event, cause string) {
		if established {
			facts = append(facts, fact{event, cause})
		}
	}
	gone := e.Namespace == observed.Absent

	add(e.Cancelled != "", Cancelled, e.Cancelled)
	if e.Asked != nil && e.Receipt != nil {
		// The runner is the tenant's: its word is enough to go on holding, but not to release.
		add(e.Receipt.Outcome == protocol.OutcomeDestroyed && gone, Deleted, e.Asked.Cause)
		add(e.Receipt.Outcome == protocol.OutcomeNothingApplied && gone, NothingApplied, e.Asked.Cause)
		add(e.Receipt.Outcome == protocol.OutcomeRetained, Detached, e.retentionCause())
	}
	add(gone, NamespaceGone, CauseNamespaceAbsent)
	add(e.Source == observed.Absent, SourceGone, CauseClusterDeleted)
	add(e.Lost != "", Lost, e.Lost)
	return facts
}

// retentionCause is the runner's reason when it kept what it was allowed to destroy.
func (e Evidence) retentionCause() string {
	if e.Asked.Policy == v1alpha1.DeletionRetain {
		return e.Asked.Cause
	}
	return string(e.Receipt.Reason)
}
