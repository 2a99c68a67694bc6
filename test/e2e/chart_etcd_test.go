//go:build e2e

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const snapshotter = "deployment/servicehub-snapshotter"

// awaitSnapshot returns the name of a scheduled snapshot that was begun after that time.
func awaitSnapshot(t *testing.T, namespace string, after time.Time) (name string) {
	t.Helper()
	logged := regexp.MustCompile(`servicehub-\d+T\d+Z\.db`)
	eventually(t, func() error {
		log, err := operator.in(namespace).try(t, "logs", snapshotter)
		for _, name = range logged.FindAllString(log, -1) {
			if name > after.UTC().Format("servicehub-20060102T150405Z.db") {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("the snapshotter has taken no snapshot since %s: %s", after, log))
	})
	return name
}

func awaitLog(t *testing.T, in command, object, want string) {
	t.Helper()
	eventually(t, func() error {
		log, err := in.try(t, "logs", object)
		if err == nil && !strings.Contains(log, want) {
			err = fmt.Errorf("the log of %s lacks %q", object, want)
		}
		return err
	})
}

func (*chartScenario) expectSnapshots(t *testing.T) {
	awaitSnapshot(t, hubNamespace, time.Time{})
	expect(t, "the claim's access", hub.get(t, "persistentvolumeclaim/servicehub-snapshotter", "{.spec.accessModes[*]}"), "ReadWriteOnce")

	authority, err := base64.StdEncoding.DecodeString(operator.get(t, apiService, "{.spec.caBundle}"))
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	check(t, errors.Join(err, os.WriteFile(caFile, authority, 0o600)))
	metrics := operator.run(t, "get", "--raw=/metrics", "--server=https://"+hub.get(t, "service/servicehub", "{.spec.clusterIP}"),
		"--certificate-authority="+caFile, "--tls-server-name=servicehub."+hubNamespace+".svc")
	for _, series := range []string{`kdc_services_snapshot_interval_seconds 3600`, `kdc_services_snapshot_age_seconds \d`} {
		if !regexp.MustCompile(series).MatchString(metrics) {
			t.Errorf("the hub does not export %s", series)
		}
	}
}

// deleteMembers deletes the claims and the pods of these etcd members.
func deleteMembers(t *testing.T, in command, pods ...string) {
	for _, pod := range pods {
		in.run(t, "delete", "persistentvolumeclaim", "data-"+pod, "--wait=false")
	}
	in.with("delete", "pods").run(t, pods...)
}

func (s *chartScenario) awaitReplaced(t *testing.T, pod string, lost time.Time) {
	awaitLog(t, hub, pod, "Joining as a new member")
	hub.await(t, pod, condition("Ready", "status"), "True")
	t.Logf("measured: replacing %s: %.0f s", pod, time.Since(lost).Seconds())
	hub.await(t, "statefulset/servicehub-etcd", "{.status.readyReplicas}", "3")
	admin.await(t, s.orders.service(), "{.metadata.uid}", s.orders.uid)
}

func (s *chartScenario) loseClaim(t *testing.T) {
	lost := time.Now()
	deleteMembers(t, hub, "servicehub-etcd-0")
	s.awaitReplaced(t, "pod/servicehub-etcd-0", lost)
}

// loseData follows loseClaim, so the majority that it needs includes a replaced member.
func (s *chartScenario) loseData(t *testing.T) {
	const pod = "pod/servicehub-etcd-1"
	container := strings.TrimPrefix(hub.get(t, pod, "{.status.containerStatuses[0].containerID}"), "containerd://")
	volume := volumePath(hub.get(t, "persistentvolumeclaim/data-servicehub-etcd-1", "{.spec.volumeName}"))
	check(t, os.RemoveAll(filepath.Join(volume, "data")))
	command{args: []string{"ctr", "--namespace=k8s.io"}}.run(t, "tasks", "kill", "--signal=SIGKILL", container)
	s.awaitReplaced(t, pod, time.Now())
}
