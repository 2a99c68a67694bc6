package protocol

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// MaxStatusNotes bounds the notes of one instance.
const MaxStatusNotes = 3

// InstanceStatus is the runner's record of one instance.
type InstanceStatus struct {
	// AcceptedSequence is the highest sequence that the runner has taken on. It is
	// recorded before any of that instruction's effects.
	AcceptedSequence int64 `json:"acceptedSequence,omitempty"`
	// AppliedSequence and AppliedRevision belong to the last revision that was
	// written to the cluster in full.
	AppliedSequence int64 `json:"appliedSequence,omitempty"`
	AppliedRevision int64 `json:"appliedRevision,omitempty"`
	// Refused says why the instruction now in the cluster was not accepted.
	Refused Reason `json:"refused,omitempty"`
	// Waiting says why the accepted instruction is not carried out yet.
	Waiting Reason `json:"waiting,omitempty"`
	// Fenced is set by a Detach or Delete. No revision is accepted afterwards, in
	// any generation, unless it adopts the instance.
	Fenced bool `json:"fenced,omitempty"`
	// Engine is nil before the first revision is applied and after a receipt.
	Engine  *Engine  `json:"engine,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
	Notes   []Note   `json:"notes,omitempty"`

	Credentials []Credential    `json:"credentials,omitempty"`
	Bindings    []BindingStatus `json:"bindings,omitempty"`
	// Publication is nil until the instance's backups have been listed.
	Publication *Publication `json:"publication,omitempty"`
	// RestoreCredentialActive is true while the instance's namespace holds the keys of a restore's source.
	RestoreCredentialActive bool        `json:"restoreCredentialActive,omitempty"`
	Replacement             Replacement `json:"replacement,omitzero"`
}

// Engine is the observed state of an instance's engine.
type Engine struct {
	Ready        Check `json:"ready"`
	Connectivity Check `json:"connectivity"`
	// Backup fails with ReasonBackupDisabled when backups are off.
	Backup         Check     `json:"backup"`
	UID            types.UID `json:"uid,omitempty"`
	Version        string    `json:"version,omitempty"`
	ReadyInstances int32     `json:"readyInstances"`
	// Primary is an ordinal for Instance.MemberName, or 0 when there is none.
	Primary int32 `json:"primary,omitempty"`
	// StorageBytes is the capacity of the smallest volume in service, or 0 when there is none yet.
	StorageBytes int64 `json:"storageBytes,omitempty"`
	// UsedPercent is the share of StorageBytes that the largest instance takes, rounded up. It is 0 when none could be measured.
	UsedPercent int32 `json:"usedPercent,omitempty"`
	// Replication says whether enough standbys confirm each commit, and Drain whether the primary's
	// worker can be drained. Each is nil if the adapter cannot tell.
	Replication *Check `json:"replication,omitempty"`
	Drain       *Check `json:"drain,omitempty"`
	// Stranded is the ordinal of the standby that ReasonStandbyStranded is about.
	Stranded int32 `json:"stranded,omitempty"`
	// Replacements is that of the revision which the engine was made from.
	Replacements int32 `json:"replacements,omitempty"`
	// RecoverableTo is the latest second that the engine's archive can be replayed to, by the tenant's clock. It is zero when that is not known.
	RecoverableTo time.Time `json:"recoverableTo,omitzero"`

	// Features are those that the adapter carries out.
	Features []Feature `json:"features,omitempty"`
	// Standbys are the ordinals of the standbys that answer.
	Standbys  []int32         `json:"standbys,omitempty"`
	Promotion Promotion       `json:"promotion,omitzero"`
	Upgrade   UpgradeProgress `json:"upgrade,omitzero"`
	// Restarted is the last Instruction.Restart, once every instance has started again since.
	Restarted types.UID `json:"restarted,omitempty"`
}

// Outcome is what a detach or deletion really did.
type Outcome string

const (
	// OutcomeDestroyed means that the instance's namespace is gone, or that the archives are.
	OutcomeDestroyed Outcome = "Destroyed"
	// OutcomeRetained means that the runner destroyed nothing.
	OutcomeRetained Outcome = "Retained"
	// OutcomeNothingApplied means that the instance never existed, and never will.
	OutcomeNothingApplied Outcome = "NothingApplied"
)

// Receipt answers any instruction but a revision.
type Receipt struct {
	// Sequence and Action are those of the instruction that is answered. A Detach
	// that came too late to cancel a Delete has OutcomeDestroyed.
	Sequence      int64   `json:"sequence"`
	Action        Action  `json:"action"`
	Outcome       Outcome `json:"outcome"`
	Reason        Reason  `json:"reason"`
	FinalBackupID string  `json:"finalBackupID,omitempty"`
	// Publication is the ID of the closed backup publication, if there is one.
	Publication string `json:"publication,omitempty"`
	// At is by the tenant's clock, and may be zero.
	At time.Time `json:"at,omitzero"`
}

// ParseInstanceStatus reads a KindStatus payload.
func ParseInstanceStatus(payload string) (InstanceStatus, error) {
	return decode(payload, (*InstanceStatus).vet)
}

func (s *InstanceStatus) vet() bool {
	s.Refused = refusalReasons.optional(s.Refused)
	s.Waiting = waitingReasons.optional(s.Waiting)
	s.Notes = vetNotes(s.Notes, MaxStatusNotes)
	s.Replacement.Operation = matchOrEmpty(uidPattern, s.Replacement.Operation)
	s.vetBindings()
	if s.Publication != nil {
		s.Publication.vet()
	}
	return within(maxSerial, s.AcceptedSequence, s.AppliedSequence, s.AppliedRevision) &&
		(s.Engine == nil || s.Engine.vet()) &&
		(s.Receipt == nil || s.Fenced && s.Receipt.vet())
}

func (e *Engine) vet() bool {
	e.Ready.vet(healthReasons)
	e.Connectivity.vet(healthReasons)
	e.Backup.vet(healthReasons)
	for _, check := range []*Check{e.Replication, e.Drain} {
		if check != nil {
			check.vet(healthReasons)
		}
	}
	e.UID = matchOrEmpty(uidPattern, e.UID)
	e.Version = matchOrEmpty(versionPattern, e.Version)
	e.RecoverableTo = plausibleTime(e.RecoverableTo)
	return within(maxCount, e.ReadyInstances, e.Primary, e.Stranded) && within(100, e.UsedPercent) && e.StorageBytes >= 0 && e.vetOperations()
}

// vet accepts an unknown reason but not an unknown outcome, because the hub
// decides by the outcome whether to release the reservation.
func (r *Receipt) vet() bool {
	r.Reason = receiptReasons.required(r.Reason)
	r.FinalBackupID = matchOrEmpty(backupIDPattern, r.FinalBackupID)
	r.Publication = matchOrEmpty(digestPattern, r.Publication)
	r.At = plausibleTime(r.At)
	return r.Sequence >= 1 && r.Sequence <= maxSerial &&
		(r.Action == ActionDetach || r.Action == ActionDelete || r.Action == ActionRemoveArchives) &&
		(r.Outcome == OutcomeDestroyed || r.Outcome == OutcomeRetained || r.Outcome == OutcomeNothingApplied)
}
