package remote

import "github.com/servicehub/servicehub/internal/program/observed"

// Actions are the steps that the hub takes for an instance directly, without the runner. They run in every
// mode, under the intent's binding. Each is retried until it has a result.
type Actions struct {
	// ReleaseBackupGuard lifts the backup guard from a namespace, if it names one.
	ReleaseBackupGuard BackupGuardRelease
	// FindNamespace reads, for an adoption, whether the namespace that it names exists.
	FindNamespace string
}

// BackupGuardRelease asks for a namespace to become deletable.
type BackupGuardRelease struct {
	Namespace string
	// NeedsFence leaves the backup guard in place unless the cluster still holds the instance's fence.
	NeedsFence bool
}

// BackupGuardState is the answer to a BackupGuardRelease.
type BackupGuardState int

const (
	// BackupGuardHeld means that there is no answer yet.
	BackupGuardHeld BackupGuardState = iota
	// BackupGuardLifted means that the namespace has lost the backup guard's label, or is gone.
	BackupGuardLifted
	// BackupGuardFenceMissing means that the backup guard stays, because the fence is gone.
	BackupGuardFenceMissing
)

// ActionResults answer the current Actions.
type ActionResults struct {
	Guard BackupGuardState
	// Namespace is Absent too for one that is being deleted.
	Namespace observed.Presence
}
