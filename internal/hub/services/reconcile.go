package services

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/panics"
)

// The hub may crash between any two writes, and a former leader may wake up and
// write late. So every write is conditional on what was read, and the writes of a
// placement keep these orders. The next reconcile finishes whatever was cut short.
//
//	Start    finalizer, reservation, Active disposition, deployment, dispatchedAt, instruction
//	Grow     ledger, disposition, deployment, instruction
//	Shrink   (the runner has applied it), disposition, ledger
//	Operate  phase Accepted, deployment, phase Running
//	End      deployment, instruction, (receipt), backup records, outcome,
//	         deployment deleted, reservation released, finalizer removed
//
// The ledger thus never charges less than a cluster may run, and nothing is
// released before its outcome is stored. crash_test.go crashes after each write.

func (r *reconciler) reconcile(ctx context.Context, k key) (time.Duration, error) {
	if r.canAwaitReadBack(k) {
		return 0, nil
	}
	s := r.newScope(k)
	if err := syncAll(ctx, s); errors.Is(err, errNotReadBack) {
		return 0, nil
	} else if err != nil {
		// If this write fails too, the retry for err repeats it.
		_ = writeFailure(ctx, s, err)
		return 0, err
	}
	if err := removeEnded(ctx, s); err != nil {
		return 0, err
	}
	s.finish()
	return s.requeueAfter, s.postponed
}

// syncAll runs the jobs. They share only the scope's stored records; what one job finds for another is in its results.
func syncAll(ctx context.Context, s *scope) (err error) {
	defer panics.Recover(&err)
	if err := s.readRecords(ctx); err != nil {
		return err
	}
	unplaced, err := place(ctx, s)
	if err != nil {
		return err
	}
	if err := s.observe(ctx); err != nil {
		return err
	}
	if err := catchUp(ctx, s); err != nil {
		return err
	}

	lastBackup, err := syncBackups(ctx, s)
	if err != nil {
		return err
	}
	decided, bucket, err := syncPlacement(ctx, s)
	if err != nil {
		return err
	}
	restoring, err := syncOperations(ctx, s, bucket.presence)
	if err != nil {
		return err
	}
	if err := syncBindings(ctx, s); err != nil {
		return err
	}

	dispatch(s, bucket.keys, restoring)
	if err := releaseUnused(ctx, s); err != nil {
		return err
	}
	decided.Refused = cmp.Or(unplaced, decided.Refused)
	return writeStatus(ctx, s, status.Input{State: s.State, Decisions: decided, BucketClaim: bucket.presence, LastBackup: lastBackup})
}

// syncPlacement records an outcome if there is one. Otherwise it records what the
// instance should be next: its end, or the revision that the service's spec asks for.
func syncPlacement(ctx context.Context, s *scope) (status.Decisions, bucket, error) {
	if err := recordOutcome(ctx, s); err != nil || !s.Active() {
		return status.Decisions{}, bucket{}, err
	}
	if s.Ending() {
		job := endingJob{scope: s}
		held, err := job.run(ctx)
		return status.Decisions{DeletionHeld: held, CatalogMoved: s.catalogMoved()}, job.bucket, err
	}
	job := revisionJob{scope: s}
	err := job.run(ctx)
	return job.decided, job.bucket, err
}
