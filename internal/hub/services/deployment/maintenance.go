package deployment

import (
	"cmp"
	"slices"
	"time"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Window returns the service's maintenance window: its own, or else its plan's. It is nil if there is none.
func Window(spec Spec) *protocol.Window {
	return (*protocol.Window)(cmp.Or(spec.Maintenance, spec.Catalog.Plan.Maintenance))
}

// stopped are the states of an engine that stays down until something is changed.
var stopped = []protocol.Reason{
	protocol.ReasonCrashLooping, protocol.ReasonNotStarting, protocol.ReasonUnschedulable, protocol.ReasonImagePullFailing,
	protocol.ReasonHibernated, protocol.ReasonRestoreFailing,
}

// RestartAt returns when the service may next be restarted, or the zero time if it may be now. An engine that has
// yet to start, or is down for good, has no clients to disturb, and the change may be its cure. One whose state is unknown waits.
func RestartAt(current Spec, service v1alpha1.ManagedServiceSpec, runner protocol.InstanceStatus, now time.Time) time.Time {
	current.Maintenance = service.Maintenance.Window
	window, engine := Window(current), runner.Engine
	// A restore was checked against the running settings, and must finish with those.
	startsEmpty := current.Restore == nil && current.Replacement == nil
	down := engine != nil && !engine.Connectivity.OK &&
		(slices.Contains(stopped, engine.Ready.Reason) || startsEmpty && engine.Ready.Reason == protocol.ReasonProvisioning && engine.Primary == 0)
	if window == nil || down || !window.Opens(now).After(now) {
		return time.Time{}
	}
	return window.Opens(now)
}

// WithoutRestart returns the spec with the running values of the parameters whose change would restart the engine, and the paths of those.
// If the other changes depend on them, or on a Resize, the spec keeps all of its running parameters.
func WithoutRestart(current Spec, service v1alpha1.ManagedServiceSpec) (v1alpha1.ManagedServiceSpec, []string) {
	asked, _ := parameters.Parse(service.Parameters)
	running, _ := parameters.Parse(current.Parameters)
	paths := restartingChanges(current, running, asked)
	if len(paths) == 0 && catalog.CheckFit(asked, current.Configuration, current.Catalog.Class) == nil {
		return service, nil
	}
	service.Parameters = asked.Reverted(paths, running)
	rest, _ := parameters.Parse(service.Parameters)
	if len(rest.Differences(running)) == 0 || len(restartingChanges(current, running, rest)) > 0 || catalog.CheckFit(rest, current.Configuration, current.Catalog.Class) != nil {
		service.Parameters, paths = current.Parameters, asked.Differences(running)
	}
	return service, paths
}

func restartingChanges(current Spec, running, asked parameters.Values) (paths []string) {
	if ofFamily := Family(current).RestartingChanges; ofFamily != nil {
		paths = ofFamily(running, asked)
	}
	// The backup plugin is a container in each instance's pod.
	const enabled = "backup.enabled"
	if current.BackupMethod == v1alpha1.BackupMethodPlugin && running.IsFalse(enabled) && !asked.IsFalse(enabled) {
		paths = append(paths, enabled)
	}
	return paths
}
