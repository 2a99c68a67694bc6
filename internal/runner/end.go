package runner

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// end takes a Detach or a Delete one step further. An error says what it waits for.
func (s *reconcileState) end(ctx context.Context, i protocol.Instruction, namespace namespaceState) error {
	switch step, outcome, reason := nextEnding(s.rec, i, namespace); step {
	case endWithReceipt:
		return s.finish(ctx, i, namespace, outcome, reason)
	case endAfterBackup:
		return s.backUpAndDestroy(ctx, i)
	case endByDestroying:
		return s.destroy(ctx, i)
	default:
		return &family.Problem{Reason: protocol.ReasonNamespaceTerminating}
	}
}

func (s *reconcileState) backUpAndDestroy(ctx context.Context, grant protocol.Instruction) error {
	if s.rec.BackupDeadline.IsZero() {
		s.rec.BackupDeadline = time.Now().Add(s.finalBackupTimeout).UTC()
	}
	adapter, err := s.adapter()
	if err == nil {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		switch s.rec.BackupID, err = adapter.FinalBackup(attempt, s.rec.Instance, grant.Sequence); {
		case err == nil && !grant.AwaitRecord:
			return s.destroy(ctx, grant)
		case err == nil:
			s.retryLater(s.publishBackups(ctx))
			err = &family.Problem{Reason: protocol.ReasonFinalBackupUnrecorded}
		}
	}
	problem := family.ProblemOf(err, protocol.ReasonApplyFailed)
	switch step, reason := afterBackup(s.rec, problem.Reason, time.Now()); step {
	case endByDestroying:
		return s.destroy(ctx, grant)
	case endWithReceipt:
		s.note(problem)
		return s.finish(ctx, grant, namespaceOwned, protocol.OutcomeRetained, reason)
	default:
		return err
	}
}

// destroy is the only place where the runner deletes an instance.
func (s *reconcileState) destroy(ctx context.Context, grant protocol.Instruction) error {
	// This is the last chance to list the backups, which stay in the bucket. The hub must learn of a final one.
	if err := s.publishBackups(ctx); err != nil && grant.FinalBackup {
		return err
	}
	s.rec.Destroying = grant.Sequence
	if err := s.file.save(ctx, s.rec); err != nil {
		return err
	}
	if err := s.confirmGrant(ctx); err != nil {
		return err
	}
	klog.InfoS("Deleting an instance's namespace", "instance", s.uid, "namespace", s.rec.Instance.Namespace)
	options := metav1.NewPreconditionDeleteOptions(string(s.rec.NamespaceUID))
	if err := s.client.CoreV1().Namespaces().Delete(ctx, s.rec.Instance.Namespace, *options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the namespace: %w", err)
	}
	return &family.Problem{Reason: protocol.ReasonNamespaceTerminating}
}

// finish leaves the bindings' Secrets of a retained instance in place: its applications go on using it.
func (s *reconcileState) finish(ctx context.Context, i protocol.Instruction, namespace namespaceState, outcome protocol.Outcome, reason protocol.Reason) error {
	if err := s.closePublication(ctx, namespace); err != nil {
		return err
	}
	if outcome != protocol.OutcomeRetained {
		// The instance is gone, so a Secret that cannot be removed does no harm and must not hold up the receipt.
		s.retryLater(s.unbind(ctx, nil))
		s.rec.RestoreCredentialActive = false
	}
	s.rec.Bindings = nil
	s.writeReceipt(i, outcome, reason)
	if publication := s.rec.Publication; publication != nil && publication.Closed {
		s.rec.Receipt.Publication = publication.ID()
	}
	return nil
}

func (s *reconcileState) writeReceipt(i protocol.Instruction, outcome protocol.Outcome, reason protocol.Reason) {
	// Destroying stays set only after a destruction. A later instruction then gets the same
	// receipt for a destroyed instance, and a cancelled grant does not count as begun.
	s.rec.Destroying = 0
	if outcome == protocol.OutcomeDestroyed {
		s.rec.Destroying = i.Sequence
	}
	s.rec.Receipt = &protocol.Receipt{
		Sequence: i.Sequence, Action: i.Action, Outcome: outcome, Reason: reason,
		FinalBackupID: s.rec.BackupID, At: time.Now().UTC().Truncate(time.Second),
	}
	klog.InfoS("Ended an instance", "instance", s.uid, "outcome", outcome, "reason", reason)
	s.metrics.receipts.WithLabelValues(string(outcome)).Inc()
}
