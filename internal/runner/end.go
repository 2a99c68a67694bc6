package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

var errGrantReplaced = errors.New("the deletion grant was replaced")

// end takes a Detach or a Delete one step further. An error says what it waits for.
func (p *pass) end(ctx context.Context, i protocol.Instruction, namespace namespaceState) error {
	switch step, outcome, reason := nextEnding(p.rec, i, namespace); step {
	case endWithReceipt:
		return p.finish(ctx, i, namespace, outcome, reason)
	case endAfterBackup:
		return p.backUpAndDestroy(ctx, i)
	case endByDestroying:
		return p.destroy(ctx, i)
	default:
		return &Problem{Reason: protocol.ReasonNamespaceTerminating}
	}
}

func (p *pass) backUpAndDestroy(ctx context.Context, grant protocol.Instruction) error {
	if p.rec.BackupDeadline.IsZero() {
		p.rec.BackupDeadline = time.Now().Add(p.finalBackupTimeout).UTC()
	}
	adapter, err := p.adapter()
	if err == nil {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		switch p.rec.BackupID, err = adapter.FinalBackup(attempt, p.rec.Instance, grant.Sequence); {
		case err == nil && !grant.AwaitRecord:
			return p.destroy(ctx, grant)
		case err == nil:
			p.retryLater(p.publishBackups(ctx))
			err = &Problem{Reason: protocol.ReasonFinalBackupUnrecorded}
		}
	}
	problem := problemOf(err, protocol.ReasonApplyFailed)
	switch step, reason := afterBackup(p.rec, problem.Reason, time.Now()); step {
	case endByDestroying:
		return p.destroy(ctx, grant)
	case endWithReceipt:
		p.note(problem)
		return p.finish(ctx, grant, namespaceOwned, protocol.OutcomeRetained, reason)
	default:
		return err
	}
}

// destroy is the only place where the runner deletes data.
func (p *pass) destroy(ctx context.Context, grant protocol.Instruction) error {
	// This is the last chance to list the backups, which stay in the bucket. The hub must learn of a final one.
	if err := p.publishBackups(ctx); err != nil && grant.FinalBackup {
		return err
	}
	p.rec.Destroying = grant.Sequence
	if err := p.file.save(ctx, p.rec); err != nil {
		return err
	}
	// The cache may not have seen the Detach that cancels this grant.
	ref := protocol.Ref{Kind: protocol.KindInstruction, Instance: p.uid}
	current, err := p.client.CoreV1().ConfigMaps(protocol.Namespace).Get(ctx, ref.Name(), metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("confirm the deletion grant: %w", err)
	}
	if current.Data[protocol.PayloadKey] != p.token {
		return errGrantReplaced
	}
	klog.InfoS("Deleting an instance's namespace", "instance", p.uid, "namespace", p.rec.Instance.Namespace)
	options := metav1.NewPreconditionDeleteOptions(string(p.rec.NamespaceUID))
	if err := p.client.CoreV1().Namespaces().Delete(ctx, p.rec.Instance.Namespace, *options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the namespace: %w", err)
	}
	return &Problem{Reason: protocol.ReasonNamespaceTerminating}
}

// finish leaves the bindings' Secrets of a retained instance in place: its applications go on using it.
func (p *pass) finish(ctx context.Context, i protocol.Instruction, namespace namespaceState, outcome protocol.Outcome, reason protocol.Reason) error {
	if err := p.closePublication(ctx, namespace); err != nil {
		return err
	}
	if outcome != protocol.OutcomeRetained {
		// A Secret that cannot be removed opens nothing any more.
		p.retryLater(p.unbind(ctx, nil))
		p.rec.RestoreCredentialActive = false
	}
	p.rec.Bindings = nil
	p.writeReceipt(i, outcome, reason)
	if publication := p.rec.Publication; publication != nil && publication.Closed {
		p.rec.Receipt.Publication = publication.ID()
	}
	return nil
}

func (p *pass) writeReceipt(i protocol.Instruction, outcome protocol.Outcome, reason protocol.Reason) {
	// A later instruction must get the same answer for a namespace that is gone,
	// and must not take a cancelled grant for a begun one.
	p.rec.Destroying = 0
	if outcome == protocol.OutcomeDestroyed {
		p.rec.Destroying = i.Sequence
	}
	p.rec.Receipt = &protocol.Receipt{
		Sequence: i.Sequence, Action: i.Action, Outcome: outcome, Reason: reason,
		FinalBackupID: p.rec.BackupID, At: time.Now().UTC().Truncate(time.Second),
	}
	klog.InfoS("Ended an instance", "instance", p.uid, "outcome", outcome, "reason", reason)
	p.metrics.receipts.WithLabelValues(string(outcome)).Inc()
}
