//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

const restoreInputs = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: snapshots}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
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
	upgrade := release.in(namespace).with("--set=projects=null,snapshots.claimName=snapshots,encryption.secretName=encryption",
		`--set-json=audit.rules=[{"level":"Metadata","verbs":["delete"]}]`)
	operator.run(t, "create", "namespace", namespace)
	operator.run(t, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	there.apply(t, restoreInputs)
	upgrade.run(t)
	awaitAPI(t)
	operator.run(t, "create", "--filename=../../artifacts/catalog/connectivityclass.yaml")
	uid := operator.get(t, class, "{.metadata.uid}")

	snapshot := []string{"exec", "deployment/servicehub", "--", "/apiserver", "snapshot", "/snapshots/manual.db"}
	for _, flag := range strings.Fields(there.get(t, "deployment/servicehub", "{.spec.template.spec.containers[0].args[*]}")) {
		if strings.HasPrefix(flag, "--etcd-") {
			snapshot = append(snapshot, flag)
		}
	}
	there.run(t, snapshot...)
	operator.run(t, "delete", class)
	logs := there.run(t, "logs", "--selector=app.kubernetes.io/component=hub", "--tail=-1")
	for _, want := range []string{"Took a snapshot", `"verb":"delete"`} {
		if !strings.Contains(logs, want) {
			t.Errorf("the hubs' logs lack %s", want)
		}
	}

	upgrade.run(t, "--set=restore.snapshot=manual.db")
	there.await(t, "pods", `{.items[?(@.status.phase=="Running")].metadata.name}`, "")
	upgrade.run(t, "--set=restore.snapshot=")
	awaitAPI(t)
	operator.await(t, class, "{.metadata.uid}", uid)
	expect(t, "ready etcd members", there.get(t, "statefulset/servicehub-etcd", "{.status.readyReplicas}"), "3")
	helm.in(namespace).run(t, "uninstall", "servicehub", "--wait")
}
