package protocol

import "slices"

// Reason is a word from a closed set. A parser turns any other word into
// ReasonUnrecognized, so the hub may copy a parsed Reason into any object.
type Reason string

// ReasonUnrecognized stands for a reason outside the set that its field allows.
const ReasonUnrecognized Reason = "Unrecognized"

// Why a probe failed.
const (
	ReasonUnreachable          Reason = "Unreachable"
	ReasonCertificateUntrusted Reason = "CertificateUntrusted"
	ReasonServerError          Reason = "ServerError"
	ReasonEndpointSliceMissing Reason = "EndpointSliceMissing"
	ReasonAdapterMissing       Reason = "AdapterMissing"
	ReasonOperatorMissing      Reason = "OperatorMissing"
	ReasonOperatorUnsuitable   Reason = "OperatorUnsuitable"
	ReasonWebhookMissing       Reason = "WebhookMissing"
	ReasonWebhookUnreachable   Reason = "WebhookUnreachable"
	ReasonAdmissionDenied      Reason = "AdmissionDenied"
	ReasonReadFailed           Reason = "ReadFailed"
)

// Why the runner refused an instruction.
const (
	ReasonSignatureInvalid   Reason = "SignatureInvalid"
	ReasonWrongAudience      Reason = "WrongAudience"
	ReasonEarlierGeneration  Reason = "EarlierGeneration"
	ReasonReplayed           Reason = "Replayed"
	ReasonFenced             Reason = "Fenced"
	ReasonInstructionInvalid Reason = "InstructionInvalid"
	ReasonUnsupportedVersion Reason = "UnsupportedVersion"
)

// Why an accepted instruction is not carried out yet. ReasonAdapterMissing,
// ReasonOperatorMissing, ReasonWebhookUnreachable, ReasonAdmissionDenied
// and ReasonFailingOver also occur.
const (
	ReasonApplyFailed            Reason = "ApplyFailed"
	ReasonNamespaceConflict      Reason = "NamespaceConflict"
	ReasonNamespaceMissing       Reason = "NamespaceMissing"
	ReasonNamespaceTerminating   Reason = "NamespaceTerminating"
	ReasonEngineMissing          Reason = "EngineMissing"
	ReasonBackupKeysMissing      Reason = "BackupKeysMissing"
	ReasonFinalBackupRunning     Reason = "FinalBackupRunning"
	ReasonFinalBackupUnrecorded  Reason = "FinalBackupUnrecorded"
	ReasonRestoreKeysMissing     Reason = "RestoreKeysMissing"
	ReasonBackupAdmissionMissing Reason = "BackupAdmissionMissing"
	ReasonBackupPluginMissing    Reason = "BackupPluginMissing"
	ReasonReplacingEngine        Reason = "ReplacingEngine"
	ReasonEngineChanged          Reason = "EngineChanged"
)

// Why an engine, its endpoint or its backups are not healthy.
// ReasonNamespaceMissing, ReasonNamespaceTerminating, ReasonEngineMissing,
// ReasonReplacingEngine and ReasonReadFailed also occur.
const (
	ReasonProvisioning     Reason = "Provisioning"
	ReasonUpdating         Reason = "Updating"
	ReasonFailingOver      Reason = "FailingOver"
	ReasonHibernated       Reason = "Hibernated"
	ReasonDiskFull         Reason = "DiskFull"
	ReasonUnschedulable    Reason = "Unschedulable"
	ReasonImagePullFailing Reason = "ImagePullFailing"
	ReasonCrashLooping     Reason = "CrashLooping"
	ReasonNotStarting      Reason = "NotStarting"
	ReasonEngineStuck      Reason = "EngineStuck"
	ReasonEngineNotReady   Reason = "EngineNotReady"
	ReasonServiceMissing   Reason = "ServiceMissing"
	ReasonNoPrimary        Reason = "NoPrimary"
	ReasonBackupDisabled   Reason = "BackupDisabled"
	ReasonArchivingPending Reason = "ArchivingPending"
	ReasonArchivingFailing Reason = "ArchivingFailing"
	ReasonBackupFailing    Reason = "BackupFailing"
	ReasonRestoreFailing   Reason = "RestoreFailing"

	ReasonPrimaryUnreachable   Reason = "PrimaryUnreachable"
	ReasonConnectionsRefused   Reason = "ConnectionsRefused"
	ReasonStandbyDown          Reason = "StandbyDown"
	ReasonStandbyStranded      Reason = "StandbyStranded"
	ReasonNoSynchronousStandby Reason = "NoSynchronousStandby"
	ReasonOnlyCopy             Reason = "OnlyCopy"
	ReasonBaseBackupPending    Reason = "BaseBackupPending"
	ReasonUpgrading            Reason = "Upgrading"
	ReasonExtensionFailing     Reason = "ExtensionFailing"
)

// Why a receipt has its outcome. ReasonNamespaceMissing, ReasonNamespaceConflict
// and ReasonFinalBackupUnrecorded also occur.
const (
	ReasonDetached               Reason = "Detached"
	ReasonDeleted                Reason = "Deleted"
	ReasonNeverApplied           Reason = "NeverApplied"
	ReasonFinalBackupFailed      Reason = "FinalBackupFailed"
	ReasonFinalBackupTimedOut    Reason = "FinalBackupTimedOut"
	ReasonFinalBackupUnavailable Reason = "FinalBackupUnavailable"
)

// Why a binding's Secret is not in place. ReasonNamespaceMissing,
// ReasonNamespaceConflict and ReasonApplyFailed also occur.
const (
	ReasonPasswordPending Reason = "PasswordPending"
	ReasonSecretConflict  Reason = "SecretConflict"
)

type reasonSet []Reason

// Each field has a set of its own, so that a runner cannot give, say, a failed
// probe the reason of a deletion.
var (
	probeReasons = reasonSet{
		ReasonUnreachable, ReasonCertificateUntrusted, ReasonServerError, ReasonEndpointSliceMissing,
		ReasonAdapterMissing, ReasonOperatorMissing, ReasonWebhookMissing, ReasonWebhookUnreachable,
		ReasonAdmissionDenied, ReasonReadFailed, ReasonOperatorUnsuitable,
	}
	refusalReasons = reasonSet{
		ReasonSignatureInvalid, ReasonWrongAudience, ReasonEarlierGeneration, ReasonReplayed, ReasonFenced,
		ReasonInstructionInvalid, ReasonUnsupportedVersion,
	}
	waitingReasons = reasonSet{
		ReasonAdapterMissing, ReasonOperatorMissing, ReasonWebhookUnreachable, ReasonAdmissionDenied,
		ReasonApplyFailed, ReasonNamespaceConflict, ReasonNamespaceMissing, ReasonNamespaceTerminating,
		ReasonEngineMissing, ReasonBackupKeysMissing, ReasonFinalBackupRunning, ReasonFinalBackupUnrecorded,
		ReasonRestoreKeysMissing, ReasonBackupAdmissionMissing, ReasonBackupPluginMissing, ReasonReplacingEngine, ReasonEngineChanged,
		ReasonFailingOver,
	}
	healthReasons = reasonSet{
		ReasonNamespaceMissing, ReasonNamespaceTerminating, ReasonEngineMissing, ReasonReadFailed,
		ReasonProvisioning, ReasonUpdating, ReasonFailingOver, ReasonHibernated, ReasonDiskFull,
		ReasonUnschedulable, ReasonImagePullFailing, ReasonCrashLooping, ReasonNotStarting, ReasonEngineStuck, ReasonEngineNotReady,
		ReasonServiceMissing, ReasonNoPrimary, ReasonBackupDisabled, ReasonArchivingPending,
		ReasonArchivingFailing, ReasonBackupFailing, ReasonRestoreFailing,
		ReasonPrimaryUnreachable, ReasonConnectionsRefused, ReasonStandbyDown, ReasonStandbyStranded,
		ReasonNoSynchronousStandby, ReasonOnlyCopy, ReasonBaseBackupPending, ReasonReplacingEngine, ReasonUpgrading, ReasonExtensionFailing,
	}
	bindingReasons = reasonSet{
		ReasonPasswordPending, ReasonSecretConflict, ReasonNamespaceMissing, ReasonNamespaceConflict, ReasonApplyFailed,
	}
	receiptReasons = reasonSet{
		ReasonDetached, ReasonDeleted, ReasonNeverApplied, ReasonNamespaceMissing, ReasonNamespaceConflict,
		ReasonFinalBackupFailed, ReasonFinalBackupTimedOut, ReasonFinalBackupUnavailable, ReasonFinalBackupUnrecorded,
	}
)

func (s reasonSet) required(r Reason) Reason {
	if slices.Contains(s, r) {
		return r
	}
	return ReasonUnrecognized
}

func (s reasonSet) optional(r Reason) Reason {
	if r == "" {
		return ""
	}
	return s.required(r)
}

// Check is the result of one test. After parsing, Reason is set exactly when
// OK is false.
type Check struct {
	OK     bool   `json:"ok"`
	Reason Reason `json:"reason,omitempty"`
}

// Passed is a Check that succeeded.
func Passed() Check { return Check{OK: true} }

// Failed is a Check that failed for a reason.
func Failed(reason Reason) Check { return Check{Reason: reason} }

func (c *Check) vet(allowed reasonSet) {
	if c.OK {
		c.Reason = ""
	} else {
		c.Reason = allowed.required(c.Reason)
	}
}
