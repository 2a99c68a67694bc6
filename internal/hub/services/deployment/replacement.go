package deployment

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// GrantReplacement returns the deployment with the grant of a RestoreInPlace.
func GrantReplacement(current Spec, grant v1alpha1.EngineReplacement) Spec {
	current.Replacement = &grant
	DropRequestsToOldEngine(&current)
	current.Sequence++
	current.Revision++
	return current
}

// DropRequestsToOldEngine removes the backups, the promotion and the restart from a deployment whose engine is about to be replaced.
// Only the engine records that it has carried them out, so its successor would do so again.
func DropRequestsToOldEngine(spec *Spec) {
	if spec.Replacement != nil && !spec.Replacement.Withdrawn {
		spec.BackupRequests, spec.Promotion, spec.Restart = nil, nil, ""
	}
}

// ReplacedBy reports whether the operation has been granted the replacement of the engine, be that done or not.
func ReplacedBy(spec Spec, operation types.UID) bool {
	return spec.Replacement != nil && spec.Replacement.Source.Operation.UID == operation || spec.Restore != nil && spec.Restore.Operation.UID == operation
}

// WithdrawReplacement keeps the runner from beginning a replacement that nobody waits for any more. The caller raises the sequence.
func WithdrawReplacement(spec *Spec) {
	if spec.Replacement != nil {
		spec.Replacement = new(*spec.Replacement)
		spec.Replacement.Withdrawn = true
	}
}

// FollowReplacement settles a grant by the runner's record. The result describes the same engine as the
// runner has made of the current instruction, so it keeps the sequence.
func FollowReplacement(current Spec, runner protocol.InstanceStatus) Spec {
	grant := current.Replacement
	if grant == nil {
		return current
	}
	switch begun := runner.Replacement.Operation == grant.Source.Operation.UID; {
	case begun && runner.Replacement.Done:
		current.Restore, current.Replacements, current.Replacement = &grant.Source, current.Replacements+1, nil
	case !begun && grant.Withdrawn && runner.AcceptedSequence >= current.Sequence:
		current.Replacement = nil
	}
	return current
}
