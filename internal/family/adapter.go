package family

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// FieldManager owns the fields that the runner and its adapters apply.
	FieldManager = "kube-dc-service-runner"
	// BackupKeysSecret holds the bucket's keys in an instance's namespace. The
	// runner writes it before it calls Adapter.Apply.
	BackupKeysSecret = "kube-dc-backup-keys"
	// RestoreKeysSecret is the same for the archive of a restore's source. It
	// goes once the engine is ready.
	RestoreKeysSecret = "kube-dc-restore-keys"
	// CredentialVersionAnnotation is on each Secret that holds a password.
	CredentialVersionAnnotation = "services.kube-dc.com/credential-version"
)

// Adapter drives the engine operator of one service family.
//
// The runner checks signatures, keeps the records, and makes and deletes the
// instance's namespace. An adapter works inside that namespace, and deletes
// the primary's data only in RemoveEngine and DropKeptVolumes. Its methods are idempotent, and explain a failure with a Problem.
type Adapter interface {
	// Version rises when the adapter learns something that a bundle may require.
	Version() int32
	// Watch calls changed for each change to an engine, until ctx ends.
	Watch(ctx context.Context, changed func(instance types.UID))
	// ProbeAdmission shows, without storing anything, that a create of the engine
	// resource reaches the operator's webhooks.
	ProbeAdmission(ctx context.Context) error
	// FindOperator says who installed the engine's operator, and which release.
	FindOperator(ctx context.Context) (Operator, error)
	// Apply makes the engine match a revision. Unless mayCreate is set, a missing
	// engine is ReasonEngineMissing: an empty database must not replace a lost one.
	// While the engine is unwell, the runner calls it again every few seconds.
	Apply(ctx context.Context, instruction protocol.Instruction, mayCreate bool) error
	// Observe reports the engine's health, with the operator's own words as notes.
	Observe(ctx context.Context, instance protocol.Instance) (protocol.Engine, []protocol.Note)
	// FinalBackup starts or follows the backup for the deletion grant with this
	// sequence, and returns its ID once it has completed. Until then the error is
	// ReasonFinalBackupRunning, ReasonFinalBackupFailed,
	// ReasonFinalBackupUnavailable or ReasonEngineMissing.
	FinalBackup(ctx context.Context, instance protocol.Instance, sequence int64) (string, error)
	// Backups lists the instance's backups, newest first.
	Backups(ctx context.Context, instance protocol.Instance) ([]protocol.PublishedBackup, error)
	// RemoveEngine destroys the engine that the revision's Replace names, and forgets its backups. It keeps the passwords and
	// the certificate authority. The error is ReasonReplacingEngine until Apply may make the successor, and
	// ReasonEngineChanged if there is an engine that is neither of the two.
	RemoveEngine(ctx context.Context, instruction protocol.Instruction) error
	// DropKeptVolumes destroys the volumes that RemoveEngine was told to keep.
	DropKeptVolumes(ctx context.Context, instance protocol.Instance) error
	// Logins returns the roles whose current password the engine has taken.
	Logins(ctx context.Context, instance protocol.Instance) (map[protocol.Role]Login, error)
}

// Operator is what an adapter has found of its engine's operator.
type Operator struct {
	Owner protocol.OperatorOwner
	// Version is empty if the adapter cannot tell.
	Version string
}

// Login is a role's password, as the content of a binding's Secret for each endpoint.
type Login struct {
	protocol.Credential
	ReadWrite, ReadOnly map[string][]byte
}

// Problem is an error with a reason that the hub may show to the tenant.
type Problem struct {
	Reason protocol.Reason
	// Detail is free text. It goes into a note.
	Detail string
}

func (p *Problem) Error() string {
	if p.Detail == "" {
		return string(p.Reason)
	}
	return string(p.Reason) + ": " + p.Detail
}

// WriteProblem gives a reason to the error of a write to an engine resource.
func WriteProblem(err error) error {
	var reason protocol.Reason
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		reason = protocol.ReasonOperatorMissing
	// A call to a dead webhook is an internal error with no cause of its own, and
	// a call to a silent one outlasts our deadline.
	case strings.Contains(err.Error(), "failed calling webhook"), errors.Is(err, context.DeadlineExceeded):
		reason = protocol.ReasonWebhookUnreachable
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		reason = protocol.ReasonAdmissionDenied
	default:
		return err
	}
	return &Problem{Reason: reason, Detail: err.Error()}
}

// ProblemOf returns the Problem that err wraps, or else one with the fallback reason.
func ProblemOf(err error, fallback protocol.Reason) Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return *p
	}
	return Problem{Reason: fallback, Detail: err.Error()}
}

// Labels returns the labels of every object that belongs to an instance.
func Labels(instance protocol.Instance) map[string]string {
	return map[string]string{
		protocol.InstanceLabel:            string(instance.UID),
		v1alpha1.LabelFamily:              instance.Family,
		"services.kube-dc.com/managed-by": FieldManager,
	}
}

// Unavailable is the state of an engine that could not be looked at.
func Unavailable(reason protocol.Reason) protocol.Engine {
	failed := protocol.Failed(reason)
	return protocol.Engine{Ready: failed, Connectivity: failed, Backup: failed}
}
