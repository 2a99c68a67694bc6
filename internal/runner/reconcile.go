package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

var (
	errFamilyBusy    = errors.New("the instance's family has no free worker")
	errGrantReplaced = errors.New("the grant was replaced")
)

// reconcileState is what one reconcile of one instance works with.
type reconcileState struct {
	*Runner
	uid   types.UID
	trust protocol.Trust
	file  *recordFile
	rec   record
	// token is the payload of the instruction, as the cache held it.
	token string
	notes []protocol.Note
	// retrySoon asks for another reconcile soon, although the instruction has been carried out.
	retrySoon bool
}

func (r *Runner) reconcileNext(ctx context.Context) bool {
	uid, shutdown := r.queue.Get()
	if shutdown {
		return false
	}
	defer r.queue.Done(uid)
	s := &reconcileState{Runner: r, uid: uid}
	// The instruction is read first, so that the trust bundle is at least as new.
	token, instructed := r.cached(protocol.Ref{Kind: protocol.KindInstruction, Instance: uid})
	trust, pinned := r.pinnedTrust()
	if !pinned || !protocol.IsUID(uid) {
		r.queue.Forget(uid)
		return true
	}
	s.token, s.trust = token, trust

	attempt, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	err := s.run(attempt, instructed)
	if errors.Is(err, errFamilyBusy) {
		r.queue.AddAfter(uid, firstRetry)
		return true
	}
	if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot reconcile an instance", "instance", uid)
		r.metrics.reconcileErrors.Inc()
	}
	if err != nil || s.rec.Waiting != "" || s.retrySoon {
		r.queue.AddRateLimited(uid)
	} else {
		r.queue.Forget(uid)
	}
	switch {
	case s.rec.Receipt != nil:
		r.queue.AddAfter(uid, time.Hour)
	case unsettled(s.rec):
		r.queue.AddAfter(uid, min(unsettledInterval, trust.ProbeInterval()))
	case s.rec.AcceptedSequence > 0:
		r.queue.AddAfter(uid, trust.ProbeInterval())
	}
	return true
}

func (s *reconcileState) run(ctx context.Context, instructed bool) (err error) {
	defer panics.Recover(&err)
	if s.file, s.rec, err = openRecord(ctx, s.client.CoreV1().ConfigMaps(protocol.Namespace), s.uid); err != nil {
		return err
	}
	var instruction *protocol.Instruction
	switch {
	case instructed:
		instruction = s.accept()
	case collectable(s.rec, time.Now()):
		if s.rec.RetentionDays > 0 {
			if err := s.dropRecoveryCredential(ctx); err != nil {
				return err
			}
		}
		s.rec = record{}
		return s.file.remove(ctx)
	default:
		s.rec.Refused = ""
	}
	// The sequence and the fence are on record before anything is done under them.
	if err := s.file.save(ctx, s.rec); err != nil {
		return err
	}
	if workers := s.familyWorkers[s.rec.Instance.Family]; workers != nil {
		if !workers.TryAcquire(1) {
			return errFamilyBusy
		}
		defer workers.Release(1)
	}
	switch receipt := s.rec.Receipt; {
	case receipt == nil && s.rec.Action == protocol.ActionRemoveArchives:
		err = s.removeArchives(ctx, instruction)
	case receipt == nil && s.rec.AcceptedSequence > 0:
		err = s.advance(ctx, instruction)
	case receipt != nil && receipt.Outcome == protocol.OutcomeRetained:
		err = s.followRetained(ctx)
	}
	if err != nil || s.rec.Receipt == nil {
		return err
	}
	s.repaired.Delete(s.uid)
	return s.dropBackupKeys(ctx)
}

func (s *reconcileState) followRetained(ctx context.Context) error {
	if namespace, err := s.readNamespace(ctx); err != nil || namespace != namespaceAbsent {
		return err
	}
	s.rec = vanished(s.rec, time.Now())
	return s.file.save(ctx, s.rec)
}

func (s *reconcileState) accept() *protocol.Instruction {
	before := s.rec
	var instruction *protocol.Instruction
	s.rec, instruction = accept(before, s.uid, s.token, s.trust)
	switch {
	case s.rec.Refused != "" && s.rec.Refused != before.Refused:
		klog.InfoS("Refused an instruction", "instance", s.uid, "reason", s.rec.Refused)
		s.metrics.instructions.WithLabelValues(string(s.rec.Refused)).Inc()
	case s.rec.AcceptedSequence != before.AcceptedSequence:
		klog.InfoS("Accepted an instruction", "instance", s.uid, "action", s.rec.Action, "sequence", s.rec.AcceptedSequence)
		s.metrics.instructions.WithLabelValues("Accepted").Inc()
	}
	return instruction
}

// advance acts on the instruction, if there is a valid one, and records what it
// then finds. Without one the instance is only observed.
func (s *reconcileState) advance(ctx context.Context, instruction *protocol.Instruction) error {
	namespace, err := s.readNamespace(ctx)
	if err != nil {
		return err
	}
	s.rec.Waiting = ""
	switch {
	case instruction == nil:
	case instruction.Action == protocol.ActionRevision:
		if namespace, err = s.revise(ctx, *instruction, namespace); err != nil {
			s.wait(err)
		}
	default:
		if err := s.end(ctx, *instruction, namespace); err != nil {
			s.wait(err)
		}
	}
	s.rec.Engine = nil
	if s.rec.Receipt == nil && s.rec.everApplied() {
		engine := s.observe(ctx, namespace)
		s.rec.Engine = &engine
		if namespace == namespaceOwned {
			s.retryLater(s.publishBackups(ctx))
			s.retryLater(s.finishRestore(ctx))
			s.retryLater(s.dropKeptVolumes(ctx))
		}
		// bind saves the record, so it comes after observe: a saved record must never pair a new revision with the engine's earlier health.
		if namespace == namespaceOwned && instruction != nil && instruction.Action == protocol.ActionRevision {
			if err := s.bind(ctx, instruction.Bindings); err != nil {
				return err
			}
		}
	}
	s.rec.Notes = s.notes[:min(len(s.notes), protocol.MaxStatusNotes)]
	return s.file.save(ctx, s.rec)
}

// wait records why the instruction is not carried out yet.
func (s *reconcileState) wait(err error) {
	problem := family.ProblemOf(err, protocol.ReasonApplyFailed)
	s.rec.Waiting = problem.Reason
	s.note(problem)
}

func (s *reconcileState) note(problem family.Problem) {
	if problem.Detail != "" {
		s.notes = append(s.notes, protocol.NewNote(protocol.SourceRunner, string(problem.Reason), problem.Detail))
	}
}

// confirmGrant reads the instruction uncached, just before data is destroyed. The cache may not have seen the one that takes the grant back.
func (s *reconcileState) confirmGrant(ctx context.Context) error {
	ref := protocol.Ref{Kind: protocol.KindInstruction, Instance: s.uid}
	current, err := s.client.CoreV1().ConfigMaps(protocol.Namespace).Get(ctx, ref.Name(), metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("confirm the grant: %w", err)
	}
	if current.Data[protocol.PayloadKey] != s.token {
		return errGrantReplaced
	}
	return nil
}

func (s *reconcileState) adapter() (family.Adapter, error) {
	if adapter := s.adapters[s.rec.Instance.Family]; adapter != nil {
		return adapter, nil
	}
	return nil, &family.Problem{Reason: protocol.ReasonAdapterMissing}
}

func (s *reconcileState) observe(ctx context.Context, namespace namespaceState) protocol.Engine {
	adapter, err := s.adapter()
	switch {
	case namespace == namespaceTerminating:
		return family.Unavailable(protocol.ReasonNamespaceTerminating)
	case namespace != namespaceOwned:
		return family.Unavailable(protocol.ReasonNamespaceMissing)
	case err != nil:
		return family.Unavailable(protocol.ReasonReadFailed)
	case s.rec.replacing():
		return family.Unavailable(protocol.ReasonReplacingEngine)
	}
	engine, notes := adapter.Observe(ctx, s.rec.Instance)
	// An operator says only that it waits; its pods say for what. But a few reasons explain why the pods fail.
	causes := []protocol.Reason{protocol.ReasonDiskFull, protocol.ReasonEngineMissing, protocol.ReasonStandbyStranded}
	if trouble := s.cluster.trouble(s.rec.Instance.Namespace); trouble != nil && !engine.Ready.OK && !slices.Contains(causes, engine.Ready.Reason) {
		engine.Ready = protocol.Failed(trouble.Reason)
		s.note(*trouble)
	}
	s.notes = append(s.notes, notes...)
	return engine
}
