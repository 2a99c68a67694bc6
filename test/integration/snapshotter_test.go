package integration

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

func TestTheHubExportsWhatTheAlertsNeedToKnowOfTheSnapshotter(t *testing.T) {
	t.Parallel()
	hub := privateEnv(t, func(o *sandbox.Options) { o.EtcdMembers = 1 }).Hubs()[0]
	awaitAge := func(what string, holds func(seconds float64) bool) {
		t.Helper()
		eventually(t, what, func() error {
			all, err := scrape(t, hub)
			if age, exported := all["kdc_services_snapshot_age_seconds"]; !exported || !holds(age) {
				err = errors.Join(err, fmt.Errorf("the age is %v (exported: %t)", age, exported))
			}
			return err
		})
	}
	awaitMetrics(t, hub, samples{"snapshot_interval_seconds": 0})

	// A file in the folder's place makes every snapshot fail.
	dir := filepath.Join(t.TempDir(), "snapshots")
	check(t, os.WriteFile(dir, nil, 0o600))
	snapshotter := exec.CommandContext(t.Context(), filepath.Join(sandboxtest.BinDir, "apiserver"),
		append([]string{"snapshotter", "--snapshot-dir=" + dir, "--snapshot-interval=2s"}, storeFlags(hub)...)...)
	check(t, snapshotter.Start())
	awaitMetrics(t, hub, samples{"snapshot_interval_seconds": 2, "snapshot_age_seconds": math.Inf(1)})

	check(t, os.Remove(dir))
	awaitAge("a snapshot is recent", func(age float64) bool { return age < 4 })

	check(t, errors.Join(snapshotter.Process.Signal(os.Interrupt), snapshotter.Wait()))
	awaitAge("the newest snapshot is over two intervals old", func(age float64) bool { return age > 4 })
}
