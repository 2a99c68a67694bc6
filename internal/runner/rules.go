package runner

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
)

// This file holds every rule about which instruction counts and how an
// instance ends. The functions are pure.

// record is all that the runner knows about an instance.
type record struct {
	protocol.InstanceStatus
	private
}

// private is the part of a record that the hub does not read. It never holds the
// instruction, because only a signature may authorise an effect.
type private struct {
	// Instance is fixed by the first accepted instruction.
	Instance protocol.Instance `json:"instance,omitzero"`
	// Action and Revision belong to AcceptedSequence.
	Action   protocol.Action `json:"action,omitempty"`
	Revision int64           `json:"revision,omitempty"`
	// Provisioned means that the hub has seen a revision applied. It tells a rebuilt record from that of a new instance.
	Provisioned bool `json:"provisioned,omitempty"`
	// NamespaceUID tells the runner's namespace from a later one of the same name.
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`

	// Bucket is the one that the engine was last set to back up to.
	Bucket         string    `json:"bucket,omitempty"`
	BackupDeadline time.Time `json:"backupDeadline,omitzero"`
	BackupID       string    `json:"backupID,omitempty"`
	// Destroying is the sequence of the grant that has passed all its conditions.
	// It is recorded before the namespace is deleted.
	Destroying int64 `json:"destroying,omitempty"`

	// KeepsVolumes means that the volumes of a replaced engine may remain. Its grant lets them go once the engine is ready.
	KeepsVolumes bool `json:"keepsVolumes,omitempty"`

	// Secrets are where bindings may have been delivered. Each is recorded before it is written.
	Secrets []secretRef `json:"secrets,omitempty"`
	// RetentionDays is the longest retention that the instance's backups have had, and AskedDays the current one.
	RetentionDays int32 `json:"retentionDays,omitempty"`
	AskedDays     int32 `json:"askedDays,omitempty"`
	// PromisedUntil is when the last backup that was taken under a longer retention than the current one expires.
	PromisedUntil time.Time `json:"promisedUntil,omitzero"`
}

// everApplied means that the instance may have held data, so that an empty one must not take its place.
func (r record) everApplied() bool {
	return r.AppliedSequence > 0 || r.Provisioned
}

// replacing means that the engine may be destroyed already, and that its successor does not exist yet.
func (r record) replacing() bool {
	return r.Replacement.Operation != "" && !r.Replacement.Done
}

// unsettled reports whether the engine has something to finish or to recover from.
func unsettled(rec record) bool {
	engine := rec.Engine
	if engine == nil || engine.Stopped() {
		return false
	}
	unfinished := func(b protocol.PublishedBackup) bool {
		return b.Phase == protocol.BackupPending || b.Phase == protocol.BackupRunning
	}
	return !engine.Ready.OK || !engine.Connectivity.OK || !engine.Backup.OK && engine.Backup.Reason != protocol.ReasonBackupDisabled ||
		rec.Publication != nil && slices.ContainsFunc(rec.Publication.Backups, unfinished)
}

const day = 24 * time.Hour

// engineRetention returns the retention to give the engine. An engine has one retention for its whole
// archive, so a shorter one takes effect only when the backups taken under the longer one have expired.
func engineRetention(m private, askedDays int32, now time.Time) (private, int32) {
	if until := now.Add(time.Duration(m.AskedDays) * day).UTC(); askedDays < m.AskedDays && until.After(m.PromisedUntil) {
		m.PromisedUntil = until
	}
	m.AskedDays, m.RetentionDays = askedDays, max(m.RetentionDays, askedDays)
	if now.Before(m.PromisedUntil) {
		return m, m.RetentionDays
	}
	return m, askedDays
}

// accept decides on the instruction in the cluster. It returns the instruction
// to act on, or nil, and the record to store first.
func accept(rec record, uid types.UID, payload string, trust protocol.Trust) (record, *protocol.Instruction) {
	signed, err := protocol.Verify(payload, trust.Keys)
	if rec.Refused = refusalOf(rec, uid, signed, err, trust.Audience); rec.Refused != "" {
		return rec, nil
	}
	i := signed.Instruction
	rec.Provisioned = rec.Provisioned || i.Provisioned
	if i.Sequence > rec.AcceptedSequence {
		rec.AcceptedSequence, rec.Action, rec.Revision, rec.Instance = i.Sequence, i.Action, i.Revision, i.Instance
		rec.Fenced = i.Action != protocol.ActionRevision
		rec.Waiting, rec.Receipt, rec.BackupDeadline = "", nil, time.Time{}
		if !rec.Fenced {
			rec.BackupID = ""
		}
	}
	return rec, &i
}

func refusalOf(rec record, uid types.UID, signed protocol.Signed, err error, audience protocol.Audience) protocol.Reason {
	i, known := signed.Instruction, rec.Instance
	switch {
	case errors.Is(err, protocol.ErrSignature):
		return protocol.ReasonSignatureInvalid
	case errors.Is(err, protocol.ErrUnsupportedVersion):
		return protocol.ReasonUnsupportedVersion
	case err != nil || i.Instance.UID != uid:
		return protocol.ReasonInstructionInvalid
	case signed.Audience.Plane == audience.Plane && signed.Audience.Generation < audience.Generation:
		return protocol.ReasonEarlierGeneration
	case signed.Audience != audience:
		return protocol.ReasonWrongAudience
	case rec.Fenced && i.Action == protocol.ActionRevision && i.AdoptedAt <= rec.AcceptedSequence:
		return protocol.ReasonFenced
	case i.Sequence < rec.AcceptedSequence:
		return protocol.ReasonReplayed
	// The accepted instruction comes again after a restart, or under a new key.
	case i.Sequence == rec.AcceptedSequence && (i.Action != rec.Action || i.Revision != rec.Revision):
		return protocol.ReasonReplayed
	case known.UID != "" && (known.Name != i.Instance.Name || known.Namespace != i.Instance.Namespace || known.Family != i.Instance.Family):
		return protocol.ReasonInstructionInvalid
	}
	return ""
}

// namespaceState is what an uncached read found under the instance's namespace name.
type namespaceState int

const (
	namespaceAbsent namespaceState = iota
	namespaceForeign
	namespaceTerminating
	namespaceOwned
)

// ending is the next step of a Detach or a Delete.
type ending int

const (
	endWithReceipt ending = iota
	endAfterTermination
	endAfterBackup
	endByDestroying
)

// nextEnding returns an outcome and a reason together with endWithReceipt.
func nextEnding(rec record, i protocol.Instruction, namespace namespaceState) (ending, protocol.Outcome, protocol.Reason) {
	deleting, begun := i.Action == protocol.ActionDelete, rec.Destroying != 0
	gone := namespace == namespaceAbsent || namespace == namespaceForeign
	switch {
	case gone && begun:
		return endWithReceipt, protocol.OutcomeDestroyed, protocol.ReasonDeleted
	case gone && rec.NamespaceUID == "" && !rec.everApplied():
		return endWithReceipt, protocol.OutcomeNothingApplied, protocol.ReasonNeverApplied
	case namespace == namespaceForeign: // it may be a restored copy, with the data in it
		return endWithReceipt, protocol.OutcomeRetained, protocol.ReasonNamespaceConflict
	case namespace == namespaceAbsent && deleting:
		return endWithReceipt, protocol.OutcomeDestroyed, protocol.ReasonNamespaceMissing
	case namespace == namespaceAbsent:
		return endWithReceipt, protocol.OutcomeRetained, protocol.ReasonNamespaceMissing
	case namespace == namespaceTerminating && (deleting || begun):
		return endAfterTermination, "", ""
	case !deleting:
		return endWithReceipt, protocol.OutcomeRetained, protocol.ReasonDetached
	case i.FinalBackup && rec.Destroying != i.Sequence && i.Backup != nil && rec.Bucket != "" && rec.Bucket != i.Backup.Bucket:
		// The backup would not be where the hub's record of it says.
		return endWithReceipt, protocol.OutcomeRetained, protocol.ReasonFinalBackupUnavailable
	case i.FinalBackup && rec.Destroying != i.Sequence:
		return endAfterBackup, "", ""
	default:
		return endByDestroying, "", ""
	}
}

// afterBackup is the step that follows a look at a final backup that has not
// completed, or that the hub has not recorded.
func afterBackup(rec record, state protocol.Reason, now time.Time) (ending, protocol.Reason) {
	switch {
	case state == protocol.ReasonEngineMissing && !rec.everApplied():
		return endByDestroying, "" // there never was an engine to back up
	case state == protocol.ReasonEngineMissing:
		return endWithReceipt, protocol.ReasonFinalBackupUnavailable
	case state == protocol.ReasonFinalBackupFailed || state == protocol.ReasonFinalBackupUnavailable:
		return endWithReceipt, state
	case now.After(rec.BackupDeadline) && state == protocol.ReasonFinalBackupUnrecorded:
		return endWithReceipt, state
	case now.After(rec.BackupDeadline):
		return endWithReceipt, protocol.ReasonFinalBackupTimedOut
	default:
		return endAfterBackup, state
	}
}

// vanished returns the record of a retained instance whose namespace the tenant
// has deleted, so that its messages can be collected. The hub does not rely on this
// record to release the reservation: it reads the namespace itself.
func vanished(rec record, now time.Time) record {
	receipt := *rec.Receipt
	receipt.Outcome, receipt.Reason, receipt.At = protocol.OutcomeDestroyed, protocol.ReasonNamespaceMissing, now.UTC().Truncate(time.Second)
	rec.Receipt, rec.Destroying, rec.RestoreCredentialActive = &receipt, receipt.Sequence, false
	return rec
}

// fenceRetention is how long the record of an instance that no longer exists
// outlives its receipt.
const fenceRetention = 30 * day

// collectable reports whether a record without an instruction may be deleted.
// The fence of a retained instance stays for as long as its namespace does.
func collectable(rec record, now time.Time) bool {
	if rec.Receipt == nil {
		return rec.AcceptedSequence == 0
	}
	return rec.Receipt.Outcome != protocol.OutcomeRetained && now.Sub(rec.Receipt.At) > fenceRetention
}
