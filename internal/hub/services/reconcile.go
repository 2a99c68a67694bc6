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
//	Start    finalizer, reservation, Active disposition  place
//	         deployment, dispatchedAt                    revisionJob
//	         instruction                                 setIntent
//	Adopt    outcome Adopted, with the next deployment   handOver
//	         deployment, Active disposition, ledger      takeOver
//	Grow     ledger, disposition                         growReservation
//	         deployment, instruction                     its caller, setIntent
//	Shrink   once applied: disposition, ledger           shrinkReservation
//	Edit     operation, observed size                    syncEdits
//	Operate  phase Accepted, deployment, phase Running   operationsJob
//	Replace  backup record, ledger, grant, instruction   operationsJob, setIntent
//	         on the runner's record: the new archive     followReplacement
//	End      deployment, instruction                     endingJob, setIntent
//	         on the receipt: backup records, outcome     acknowledgeBackups, recordOutcome
//	         archives remembered, deployment deleted,    releaseUnused
//	         reservation released
//	         finalizer removed                           removeEnded
//
// The ledger thus never charges less than a cluster may run, and nothing is
// released before its outcome is stored. The crash tests crash after each write.

// errEnqueued ends a reconcile whose records are out of date after its own write. That write enqueues the placement again.
var errEnqueued = errors.New("the placement has changed")

func (r *reconciler) reconcile(ctx context.Context, k key) (time.Duration, error) {
	if r.canAwaitReadBack(k) {
		return 0, nil
	}
	s := r.newScope(k)
	if err := syncAll(ctx, s); errors.Is(err, errNotReadBack) || errors.Is(err, errEnqueued) {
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

// syncAll has three parts: read the placement, record what should happen, and act on the records.
// The steps share the scope. Whatever else one step needs from another is passed as a result.
func syncAll(ctx context.Context, s *scope) (err error) {
	defer panics.Recover(&err)
	if err := s.readRecords(ctx); err != nil {
		return err
	}
	if err := takeOver(ctx, s); err != nil {
		return err
	}
	if err := expireScratch(ctx, s); err != nil {
		return err
	}
	unplaced, err := place(ctx, s)
	if err != nil {
		return err
	}
	// The plane must be read after a new disposition has been written; observe says why.
	if err := s.observe(ctx); err != nil {
		return err
	}
	if err := catchUpAfterEtcdRestore(ctx, s); err != nil {
		return err
	}

	if err := followReplacement(ctx, s); err != nil {
		return err
	}
	if err := acknowledgeBackups(ctx, s); err != nil {
		return err
	}
	decided, bucket, err := syncOutcomeAndRevision(ctx, s)
	if err != nil {
		return err
	}
	operations, err := syncOperations(ctx, s, bucket.presence)
	if err != nil {
		return err
	}
	if err := syncBindings(ctx, s); err != nil {
		return err
	}

	adopter := adopterOf(s)
	setIntent(ctx, s, bucket.keys, adopter != nil)
	if err := recordApplied(ctx, s); err != nil {
		return err
	}
	if err := releaseUnused(ctx, s); err != nil {
		return err
	}
	if err := handOver(ctx, s, adopter); err != nil {
		return err
	}
	backups := refreshBackups(ctx, s)
	decided.Refused = cmp.Or(unplaced, decided.Refused)
	return writeStatus(ctx, s, status.Input{State: s.State, Decisions: decided, BucketClaim: bucket.presence, Backups: backups, Operations: operations})
}

// syncOutcomeAndRevision records an outcome if there is one. Otherwise it records what the instance should be
// next: its end, or the revision that the service's spec asks for. It also returns the bucket that it has read for that.
func syncOutcomeAndRevision(ctx context.Context, s *scope) (status.Decisions, bucket, error) {
	if err := recordOutcome(ctx, s); err != nil || !s.Active() {
		return status.Decisions{}, bucket{}, err
	}
	if s.Ending() {
		job := endingJob{scope: s}
		blocked, err := job.run(ctx)
		return status.Decisions{DeletionBlocked: blocked, CatalogUpdate: s.catalogUpdate()}, job.bucket, err
	}
	job := revisionJob{scope: s}
	err := job.run(ctx)
	return job.decided, job.bucket, err
}
