package operation

import (
	"cmp"
	"slices"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Hibernate and Resume only set a flag. The ledger follows it through deployment.Charge.

func applyHibernation(spec *deployment.Spec, o *Operation, _ time.Time) {
	spec.Hibernated = o.Spec.Type == v1alpha1.OperationHibernate
}

func hibernationReady(in Inputs, _ *Operation) *transition {
	running := func(b protocol.PublishedBackup) bool {
		return b.Phase == protocol.BackupPending || b.Phase == protocol.BackupRunning
	}
	if publication := in.Runner.Publication; publication != nil && slices.ContainsFunc(publication.Backups, running) {
		return wait(refusal.New(v1alpha1.ReasonOperationConflict, "The operation starts when the backup that is under way has ended."))
	}
	return cmp.Or(in.noEngineChange(), in.needs(protocol.FeatureHibernated))
}

func hibernationOutcome(in Inputs, _ *Operation) *transition {
	if !in.currentEngine().Stopped() {
		return in.refusedByCluster("Undo it with a Resume.")
	}
	return succeed("Every instance has stopped. The volumes are kept, and the CPU and memory are free.")
}

func checkResume(in Inputs, _ *Operation, _ v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	return refusal.Unless(in.Deployment.Hibernated, v1alpha1.ReasonNoChange, "The service was not hibernated by the operation Hibernate.")
}

func resumeOutcome(in Inputs, _ *Operation) *transition {
	if engine := in.currentEngine(); engine == nil || !engine.Ready.OK || !engine.Connectivity.OK {
		return in.refusedByCluster("The service starts once the cluster takes its settings.")
	}
	return succeed("Every instance is ready again.")
}
