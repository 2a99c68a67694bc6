package operation

import (
	"time"

	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
)

func applyRestart(spec *deployment.Spec, o *Operation, _ time.Time) { spec.Restart = o.UID }

func restartReady(in Inputs, _ *Operation) *transition { return in.needs(protocol.FeatureRestart) }

func restartOutcome(in Inputs, o *Operation) *transition {
	if engine := in.Runner.Engine; engine == nil || engine.Restarted != o.UID || !engine.Ready.OK || !engine.Connectivity.OK {
		return nil
	}
	return succeed("Every instance has restarted, and is ready.")
}
