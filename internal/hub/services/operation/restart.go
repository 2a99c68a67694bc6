package operation

import (
	"time"

	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func applyRestart(spec *deployment.Spec, o *Operation, _ time.Time) { spec.Restart = o.UID }

func restartReady(in Inputs, _ *Operation) *transition { return in.needs(protocol.FeatureRestart) }

func restartOutcome(in Inputs, o *Operation) *transition {
	switch engine := in.Runner.Engine; {
	case engine != nil && engine.Restarted == o.UID && engine.Ready.OK && engine.Connectivity.OK:
		return succeed("Every instance has restarted, and is ready.")
	case in.Deployment.Restart != o.UID:
		return fail(v1alpha1.ReasonSuperseded, "A RestoreInPlace took the place of this operation before it had finished.")
	default:
		return nil
	}
}
