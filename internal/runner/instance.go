package runner

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

// pass is one reconciliation of one instance.
type pass struct {
	*Runner
	uid   types.UID
	trust protocol.Trust
	file  *recordFile
	rec   record
	// token is the payload of the instruction, as the cache held it.
	token string
	notes []protocol.Note
	// unsettled asks for another pass soon, although the instruction does not wait.
	unsettled bool
}

func (r *Runner) workOnce(ctx context.Context) bool {
	uid, shutdown := r.queue.Get()
	if shutdown {
		return false
	}
	defer r.queue.Done(uid)
	p := &pass{Runner: r, uid: uid}
	// The instruction is read first, so that the trust bundle is at least as new.
	token, instructed := r.cached(protocol.Ref{Kind: protocol.KindInstruction, Instance: uid})
	trust, pinned := r.pinnedTrust()
	if !pinned || !protocol.IsUID(uid) {
		r.queue.Forget(uid)
		return true
	}
	p.token, p.trust = token, trust

	attempt, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	err := p.run(attempt, instructed)
	if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot reconcile an instance", "instance", uid)
		r.metrics.reconcileErrors.Inc()
	}
	if err != nil || p.rec.Waiting != "" || p.unsettled {
		r.queue.AddRateLimited(uid)
	} else {
		r.queue.Forget(uid)
	}
	switch {
	case p.rec.Receipt != nil:
		r.queue.AddAfter(uid, time.Hour)
	case p.rec.AcceptedSequence > 0:
		r.queue.AddAfter(uid, trust.ProbeInterval())
	}
	return true
}

func (p *pass) run(ctx context.Context, instructed bool) (err error) {
	defer panics.Recover(&err)
	if p.file, p.rec, err = openRecord(ctx, p.client.CoreV1().ConfigMaps(protocol.Namespace), p.uid); err != nil {
		return err
	}
	var instruction *protocol.Instruction
	switch {
	case instructed:
		instruction = p.admit()
	case collectable(p.rec, time.Now()):
		if p.rec.RetentionDays > 0 {
			if err := p.dropRecoveryCredential(ctx); err != nil {
				return err
			}
		}
		p.rec = record{}
		return p.file.remove(ctx)
	default:
		p.rec.Refused = ""
	}
	// The sequence and the fence are on record before anything is done under them.
	if err := p.file.save(ctx, p.rec); err != nil {
		return err
	}
	switch receipt := p.rec.Receipt; {
	case receipt == nil && p.rec.AcceptedSequence > 0:
		err = p.advance(ctx, instruction)
	case receipt != nil && receipt.Outcome == protocol.OutcomeRetained:
		err = p.followRetained(ctx)
	}
	if err != nil || p.rec.Receipt == nil {
		return err
	}
	p.repaired.Delete(p.uid)
	return p.dropBackupKeys(ctx)
}

func (p *pass) followRetained(ctx context.Context) error {
	if namespace, err := p.readNamespace(ctx); err != nil || namespace != namespaceAbsent {
		return err
	}
	p.rec = vanished(p.rec, time.Now())
	return p.file.save(ctx, p.rec)
}

func (p *pass) admit() *protocol.Instruction {
	before := p.rec
	var instruction *protocol.Instruction
	p.rec, instruction = admit(before, p.uid, p.token, p.trust)
	switch {
	case p.rec.Refused != "" && p.rec.Refused != before.Refused:
		klog.InfoS("Refused an instruction", "instance", p.uid, "reason", p.rec.Refused)
		p.metrics.instructions.WithLabelValues(string(p.rec.Refused)).Inc()
	case p.rec.AcceptedSequence != before.AcceptedSequence:
		klog.InfoS("Accepted an instruction", "instance", p.uid, "action", p.rec.Action, "sequence", p.rec.AcceptedSequence)
		p.metrics.instructions.WithLabelValues("Accepted").Inc()
	}
	return instruction
}

// advance acts on the instruction, if there is a valid one, and records what it
// then finds. Without one the instance is only observed.
func (p *pass) advance(ctx context.Context, instruction *protocol.Instruction) error {
	namespace, err := p.readNamespace(ctx)
	if err != nil {
		return err
	}
	p.rec.Waiting = ""
	switch {
	case instruction == nil:
	case instruction.Action == protocol.ActionRevision:
		if namespace, err = p.revise(ctx, *instruction, namespace); err != nil {
			p.wait(err)
		}
	default:
		if err := p.end(ctx, *instruction, namespace); err != nil {
			p.wait(err)
		}
	}
	p.rec.Engine = nil
	if p.rec.Receipt == nil && p.rec.everApplied() {
		engine := p.observe(ctx, namespace)
		p.rec.Engine = &engine
		if namespace == namespaceOwned {
			p.retryLater(p.publishBackups(ctx))
			p.retryLater(p.finishRestore(ctx))
		}
		// Binding saves the record, which must never pair a new revision with the engine's earlier health.
		if namespace == namespaceOwned && instruction != nil && instruction.Action == protocol.ActionRevision {
			if err := p.bind(ctx, instruction.Bindings); err != nil {
				return err
			}
		}
	}
	p.rec.Notes = p.notes[:min(len(p.notes), protocol.MaxStatusNotes)]
	return p.file.save(ctx, p.rec)
}

// wait records why the instruction is not carried out yet.
func (p *pass) wait(err error) {
	problem := problemOf(err, protocol.ReasonApplyFailed)
	p.rec.Waiting = problem.Reason
	p.note(problem)
}

func (p *pass) note(problem Problem) {
	if problem.Detail != "" {
		p.notes = append(p.notes, protocol.NewNote(protocol.SourceRunner, string(problem.Reason), problem.Detail))
	}
}

func (p *pass) adapter() (Adapter, error) {
	if adapter := p.adapters[p.rec.Instance.Family]; adapter != nil {
		return adapter, nil
	}
	return nil, &Problem{Reason: protocol.ReasonAdapterMissing}
}

func (p *pass) observe(ctx context.Context, namespace namespaceState) protocol.Engine {
	adapter, err := p.adapter()
	switch {
	case namespace == namespaceTerminating:
		return Unavailable(protocol.ReasonNamespaceTerminating)
	case namespace != namespaceOwned:
		return Unavailable(protocol.ReasonNamespaceMissing)
	case err != nil:
		return Unavailable(protocol.ReasonReadFailed)
	}
	engine, notes := adapter.Observe(ctx, p.rec.Instance)
	// An operator says only that it waits; its pods say for what. A full disk
	// also makes pods crash, and is the better explanation.
	if trouble := p.cluster.trouble(p.rec.Instance.Namespace); trouble != nil && !engine.Ready.OK &&
		engine.Ready.Reason != protocol.ReasonDiskFull && engine.Ready.Reason != protocol.ReasonEngineMissing {
		engine.Ready = protocol.Failed(trouble.Reason)
		p.note(*trouble)
	}
	p.notes = append(p.notes, notes...)
	return engine
}

// Unavailable is the state of an engine that could not be looked at.
func Unavailable(reason protocol.Reason) protocol.Engine {
	failed := protocol.Failed(reason)
	return protocol.Engine{Ready: failed, Connectivity: failed, Backup: failed}
}
