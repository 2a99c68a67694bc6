//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"
)

const restoreInputs = `apiVersion: v1
kind: Secret
metadata: {name: encryption}
stringData:
  config.yaml: |
    apiVersion: apiserver.config.k8s.io/v1
    kind: EncryptionConfiguration
    resources:
    - resources: ["*.services.kube-dc.com"]
      providers:
      - secretbox:
          keys: [{name: test, secret: b25seSB0aGUgZW5kLXRvLWVuZCB0ZXN0J3Mga2V5ISE=}]
`

// restoreChart follows docs/operators/operations.md on a release of its own.
func (*chartScenario) restoreChart(t *testing.T) {
	const namespace, class = "restored", "connectivityclass/tenant-native"
	there := operator.in(namespace)
	upgrade := release.in(namespace).with("--set=projects=null,encryption.secretName=encryption",
		"--set=snapshots.interval=10s,snapshots.keep=100,snapshots.storage.className=kubevirt",
		`--set-json=audit.rules=[{"level":"Metadata","verbs":["delete"]}]`)
	// That class puts the snapshotter on a worker, where no etcd member can mount its volume.
	for _, name := range workers {
		worker.run(t, "exec", strings.TrimPrefix(name, "w"), "ctr", "--namespace=k8s.io", "images", "import", prepared(t, "images/apiserver.tar"))
	}
	operator.run(t, "create", "namespace", namespace)
	operator.run(t, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	there.apply(t, restoreInputs)
	upgrade.run(t)
	awaitAPI(t)
	operator.run(t, "create", "--filename=../../artifacts/catalog/connectivityclass.yaml")
	uid := operator.get(t, class, "{.metadata.uid}")

	scheduled := awaitSnapshot(t, namespace, time.Now())
	snapshot := []string{"exec", snapshotter, "--", "/apiserver", "snapshot", "/snapshots/manual.db"}
	for _, flag := range strings.Fields(there.get(t, "deployment/servicehub", "{.spec.template.spec.containers[0].args[*]}")) {
		if strings.HasPrefix(flag, "--etcd-") {
			snapshot = append(snapshot, flag)
		}
	}
	there.run(t, snapshot...)
	operator.run(t, "delete", class)
	logs := there.run(t, "logs", "--selector=app.kubernetes.io/component=hub", "--tail=-1")
	expectText(t, "the hubs' logs", logs, `"verb":"delete"`)

	deleteMembers(t, there, "servicehub-etcd-0", "servicehub-etcd-1")
	awaitLog(t, there, "pod/servicehub-etcd-0", "restore a snapshot")

	upgrade.run(t, "--set=restore.snapshot="+scheduled)
	there.await(t, "pods", `{.items[?(@.status.phase=="Running")].metadata.labels.app\.kubernetes\.io/component}`, "snapshotter")
	upgrade.run(t, "--set=restore.snapshot=")
	awaitAPI(t)
	operator.await(t, class, "{.metadata.uid}", uid)
	expect(t, "ready etcd members", there.get(t, "statefulset/servicehub-etcd", "{.status.readyReplicas}"), "3")
	helm.in(namespace).run(t, "uninstall", "servicehub", "--wait")
}
