package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// maintain runs a command of the hub's program, as an operator would.
func maintain(t *testing.T, args ...string) (string, error) {
	output, err := exec.CommandContext(deadline(t), filepath.Join(sandboxtest.BinDir, "apiserver"), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("apiserver %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// storeFlags are those that lead the hub to its etcd.
func storeFlags(hub *sandbox.Hub) (flags []string) {
	for _, flag := range hub.Spec().Args {
		switch name, _, _ := strings.Cut(flag, "="); name {
		case "--data-dir", "--etcd-servers", "--etcd-cafile", "--etcd-certfile", "--etcd-keyfile":
			flags = append(flags, flag)
		}
	}
	return flags
}

func TestEtcdLevelsOffAndTheRunbookRecoversAFullOne(t *testing.T) {
	t.Parallel()
	const quota, planes = 8 << 20, 20
	e := privateEnv(t, withHubFlags(fmt.Sprint("--embedded-etcd-quota-bytes=", quota), "--etcd-compaction-interval=1s"))
	p, hub, classes := e.newProject(t), e.Hubs()[0], e.hub.ConnectivityClasses()
	for i := range planes {
		c := p.hollowCluster(t, fmt.Sprint("idle-", i))
		c.grant(t, c.Name)
		c.optIn(t)
	}
	awaitMetrics(t, hub, samples{`planes{phase="Suspended"}`: planes, "etcd_quota_bytes": quota, "etcd_quota_alarm": 0})

	padding := strings.Repeat("x", 100<<10)
	for round := range 3 {
		// Each round leaves 3 MiB of history, so without compaction the third would pass the quota.
		for i := range 30 {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"padding":"%d-%d%s"}}}`, round, i, padding)
			_, err := classes.Patch(t.Context(), v1alpha1.ConnectivityTenantNative, types.MergePatchType, patch, metav1.PatchOptions{})
			check(t, err)
		}
		eventually(t, "compaction has freed the history", func() error {
			got, err := scrape(t, hub)
			if inUse := got["kdc_services_etcd_in_use_bytes"]; inUse == 0 || inUse > 1<<20 {
				return errors.Join(err, fmt.Errorf("%.0f bytes are in use", inUse))
			}
			return nil
		})
	}

	create := func() error {
		_, err := classes.Create(t.Context(), &v1alpha1.ConnectivityClass{ObjectMeta: metav1.ObjectMeta{
			Name: uniqueName(t), Labels: map[string]string{"filler": "true"}, Annotations: map[string]string{"padding": padding},
		}}, metav1.CreateOptions{})
		return err
	}
	var err error
	for stored := 0; err == nil && stored < 4*quota; stored += len(padding) {
		err = create()
	}
	if err == nil || !strings.Contains(err.Error(), "database space exceeded") {
		t.Fatalf("filling etcd ended with %v", err)
	}
	awaitMetrics(t, hub, samples{"etcd_quota_alarm": 1})
	// A full etcd must not keep a restarted hub from serving the deletes that free it.
	check(t, e.RestartHub(deadline(t)))

	e.kubectl().run(t, "delete", "--raw=/apis/services.kube-dc.com/v1alpha1/connectivityclasses?labelSelector=filler")
	_, err = maintain(t, append([]string{"defragment"}, storeFlags(hub)...)...)
	check(t, err)
	check(t, create())
	awaitMetrics(t, hub, samples{"etcd_quota_alarm": 0, "leader": 1})
	awaitControllers(t, p, hub)
}
