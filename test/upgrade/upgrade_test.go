//go:build upgrade

// Package upgrade fills a sandbox under release 0.1.0, and rolls it to this build while users write.
package upgrade

import (
	"fmt"
	"testing"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m.Run) }

func TestUpgradeUnderWrites(t *testing.T) {
	i := startReleased(t)
	live := i.fillLiveProject()
	troubled := i.fillTroubledProjects()
	before := i.takeCensus()
	t.Logf("%s has %s", releasedVersion, before)

	rows := []*rowWriter{live.writeRows("single"), live.writeRows("replicated")}
	edits, stopWatching, stopWatchingOthers := live.writeEdits("single"), live.expectReady("single"), live.expectReady("replicated", "copy")
	expectNothingChanged := func(after string) {
		t.Helper()
		t.Log("checking after", after)
		for _, writer := range rows {
			writer.awaitMore()
		}
		edits.awaitMore()
		i.expectUnchanged(before)
	}

	i.use("apiserver", sandboxtest.BinDir)
	for n, hub := range i.Hubs() {
		i.restart(hub.Process)
		i.check(i.AwaitHub(t.Context()))
		live.serveOnce(fmt.Sprint("with-hub-", n))
		expectNothingChanged(fmt.Sprint("the upgrade of hub ", n))
	}
	live.await("servicedataplane", live.plane(), releasedVersion, "{.status.runnerVersion}")

	// The new runner rightly reports a moment without a synchronous standby, and a restored service's lack of a base backup.
	stopWatchingOthers()
	i.use("runner", sandboxtest.BinDir)
	for _, p := range i.projects {
		i.restart(p.cluster.Runner)
	}
	live.await("servicedataplane", live.plane(), version.Version, "{.status.runnerVersion}")
	live.serveOnce("with-runner")
	expectNothingChanged("the upgrade of the runners")

	i.publishCatalog()
	live.serveOnce("with-catalog")
	expectNothingChanged("the upgrade of the catalog")

	stopWatching()
	for _, writer := range rows {
		t.Logf("%s has all %d rows, written on one connection", writer.service, writer.finish())
	}
	t.Logf("the hub has all %d edits; %d more were refused", edits.finish(), edits.refused.Load())
	for _, hub := range i.Hubs() {
		if hub.Deaths() > 0 {
			t.Errorf("%s has crashed", hub.Spec().Name)
		}
	}
	finishOldWork(live, troubled)
}

// finishOldWork completes, under the new release, what was left open under the old one.
func finishOldWork(live *project, troubled troubledProjects) {
	live.t.Log("finishing what", releasedVersion, "left open")
	live.kubectl("delete", "managedservice", "copy")
	live.awaitPhase("queued", v1alpha1.ServiceReady)

	live.adopt("retained", haPlan)
	live.expectSeedRow("retained")
	live.restore("destroyed", "revived", haPlan)
	live.expectSeedRow("revived")

	live.kubectl("annotate", "serviceoperation", unapprovedOperation, v1alpha1.AnnotationCancel+"=true")
	live.await("serviceoperation", unapprovedOperation, string(v1alpha1.OperationCancelled), "{.status.phase}")
	live.operate("single", "RotateCredentials", "parameters: {role: owner}")
	live.expectSeedRow("single")

	troubled.slow.cluster.Engine.SetPaused(false)
	troubled.slow.awaitPhase("db", v1alpha1.ServiceReady)
	live.check(troubled.cut.cluster.SetNetworkFault(live.t.Context(), network.Healthy))
	troubled.cut.awaitPhase("db", v1alpha1.ServiceReady)
	troubled.cut.awaitPhase("arriving", v1alpha1.ServiceReady)
	troubled.cut.awaitOutcome("leaving", v1alpha1.OutcomeDestroyed)
	troubled.revoking.grant()
	troubled.revoking.awaitPhase("db", v1alpha1.ServiceReady)
	troubled.lost.kubectl("patch", "servicedisposition", troubled.lost.disposition("db"), "--namespace="+sandbox.HubNamespace, "--subresource=status", "--type=merge",
		`--patch={"status":{"resolution":{"kind":"AcceptedUnresolved","actor":"operator","reason":"the cluster is lost"}}}`)
}
