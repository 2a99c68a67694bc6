package runner

import (
	"context"
	"errors"

	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

var errEngineUnreadable = errors.New("the engine to replace cannot be read")

// replaceEngine carries out a revision's Replace, if it has one, and returns the revision as it describes the engine
// that exists afterwards. Only the record knows whether a withdrawn grant had been begun, so the hub follows the record.
func (s *reconcileState) replaceEngine(ctx context.Context, adapter family.Adapter, i protocol.Instruction) (protocol.Instruction, error) {
	grant := i.Replace
	if grant == nil {
		return i, nil
	}
	var engine protocol.Engine
	if s.rec.Replacement.Operation != grant.Operation {
		if engine, _ = adapter.Observe(ctx, i.Instance); engine.Replacements > i.Replacements {
			// The successor exists, so the record of this grant was lost.
			s.rec.Replacement, s.rec.KeepsVolumes = protocol.Replacement{Operation: grant.Operation, Done: true}, grant.KeepVolumes
		}
	}
	begun := s.rec.Replacement.Operation == grant.Operation
	if grant.Withdrawn && !begun {
		return i, nil
	}
	next := i.Replaced()
	if begun && s.rec.Replacement.Done {
		return next, nil
	}
	// All that the new engine needs is in place before the old one goes.
	if err := s.prepareRestore(ctx); err != nil {
		return i, err
	}
	if !begun {
		if err := s.beginReplacement(ctx, adapter, i, engine); err != nil {
			return i, err
		}
	}
	if err := adapter.RemoveEngine(ctx, i); err != nil {
		return i, err
	}
	if err := s.apply(ctx, adapter, next, true); err != nil {
		return i, err
	}
	// The old engine's backups are in another archive than the one that the hub records from now on.
	s.rec.Replacement.Done, s.rec.Publication = true, nil
	return next, nil
}

func (s *reconcileState) beginReplacement(ctx context.Context, adapter family.Adapter, i protocol.Instruction, engine protocol.Engine) error {
	if engine.UID != i.Replace.EngineUID && engine.Ready.Reason != protocol.ReasonEngineMissing {
		if engine.UID == "" {
			return errEngineUnreadable
		}
		return &family.Problem{Reason: protocol.ReasonEngineChanged}
	}
	// An engine that cannot be made again now must not be destroyed.
	if err := adapter.ProbeAdmission(ctx); err != nil {
		return err
	}
	if err := s.confirmGrant(ctx); err != nil {
		return err
	}
	klog.InfoS("Replacing an instance's engine", "instance", s.uid, "engine", i.Replace.EngineUID, "keepVolumes", i.Replace.KeepVolumes)
	s.rec.Replacement, s.rec.KeepsVolumes = protocol.Replacement{Operation: i.Replace.Operation}, s.rec.KeepsVolumes || i.Replace.KeepVolumes
	s.rec.Engine = new(family.Unavailable(protocol.ReasonReplacingEngine))
	return s.file.save(ctx, s.rec)
}

// dropKeptVolumes lets the volumes of replaced engines go once the current one has opened.
func (s *reconcileState) dropKeptVolumes(ctx context.Context) error {
	adapter, err := s.adapter()
	if engine := s.rec.Engine; !s.rec.KeepsVolumes || err != nil || !engine.Ready.OK || !engine.Connectivity.OK {
		return nil //nolint:nilerr // The record says that the adapter is missing.
	}
	err = adapter.DropKeptVolumes(ctx, s.rec.Instance)
	s.rec.KeepsVolumes = err != nil
	return err
}
