//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// upgradeScenario takes the last release to this one by the steps in CHANGELOG.md.
type upgradeScenario struct {
	single, pair *database
	// objects and servers are what ran in the tenant cluster before.
	objects, servers string
}

func (s *upgradeScenario) steps() []step {
	return []step{
		{"the last release runs two services, delivered by its ClusterProfile", s.installRelease},
		{"the move to the new ClusterProfiles deletes nothing in the tenant cluster", s.upgrade},
		{"the services get the safe settings, and no restart", s.expectSafeSettings},
		{"a restored backup of the last release has its rows", s.restore},
	}
}

const releasedProfile = "service-family-postgresql"

func (s *upgradeScenario) installRelease(t *testing.T) {
	released := filepath.Join(prepared(t, "servicehub-*"), "artifacts")
	loadImages.run(t, "released-apiserver", "released-runner")
	createHubNamespace(t)
	helm.run(t, "install", "--wait", "--timeout=10m", "servicehub", filepath.Join(released, "chart"), "--values=testdata/values.yaml")
	awaitAPI(t)
	publish(t, renderCatalog(t, released, "released-patches.yaml"))
	grantCluster(t)
	awaitActive(t, "1")
	createService(t, "pair", haPlan)
	s.single, s.pair = newDatabase(t, "single", devPlan), awaitDatabase(t, "pair")
	s.pair.query(t, "CREATE TABLE orders (id bigint PRIMARY KEY, note text)")
	s.single.query(t, "INSERT INTO orders VALUES (1)")
	s.single.awaitBackups(t, v1alpha1.BackupScheduled, 1)
	expect(t, "the standby", s.pair.superuser().run(t, "SELECT sync_state FROM pg_stat_replication"), "async")
	s.objects, s.servers = tenantObjects(t), s.single.processes(t)+s.pair.processes(t)
}

func tenantObjects(t *testing.T) string {
	const kinds = "namespaces,customresourcedefinitions,deployments,serviceaccounts,clusterroles,clusterrolebindings,mutatingwebhookconfigurations," +
		"clusters.postgresql.cnpg.io,persistentvolumeclaims"
	return operator.run(t, "get", kinds, "--all-namespaces", `--output=jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.uid} {end}`)
}

func (s *upgradeScenario) upgrade(t *testing.T) {
	writer := s.pair.startWriter(t, 0)
	before, availableSince := certificates(t), operator.get(t, apiService, condition("Available", "lastTransitionTime"))
	release.run(t)
	awaitAPI(t)
	expectText(t, "the certificates", certificates(t), strings.Fields(before)...)
	expect(t, "the APIService is Available since", operator.get(t, apiService, condition("Available", "lastTransitionTime")), availableSince)
	awaitSnapshot(t, hubNamespace, time.Time{})
	publishCatalog(t)
	deleteProfile(t, releasedProfile)
	awaitDelivered(t, "service-runner")
	own, _ := operatorProfiles(t)
	awaitDelivered(t, own)
	awaitOperator(t, operatorReleases[shippedChart])
	awaitActive(t, "1")
	s.pair.awaitCondition(t, v1alpha1.ConditionReplicationReady, "True Available")
	expectWithin(t, "pause in writes, upgrade from the last release", writer.finish(t).length(), switchoverPause)
	now := tenantObjects(t)
	for object := range strings.FieldsSeq(s.objects) {
		if !strings.Contains(now, object) {
			t.Errorf("%s was deleted", object)
		}
	}
}

func (s *upgradeScenario) expectSafeSettings(t *testing.T) {
	s.single.awaitReady(t)
	s.pair.awaitReady(t)
	s.single.awaitCondition(t, v1alpha1.ConditionDrainable, "False OnlyCopy")
	s.single.awaitCondition(t, v1alpha1.ConditionStorageReady, "True Available")
	expect(t, "the standby", s.pair.superuser().run(t, "SELECT sync_state FROM pg_stat_replication"), "quorum")
	expect(t, "the update method", s.pair.tenant().get(t, s.pair.engine(), "{.spec.primaryUpdateMethod}"), "switchover")
	expect(t, "the servers", s.single.processes(t)+s.pair.processes(t), s.servers)
}

func (s *upgradeScenario) restore(t *testing.T) {
	backup := s.single.awaitBackups(t, v1alpha1.BackupScheduled, 1)[0]
	s.single.restoreWith(t, backup, "2", "restored").expectRows(t, "1,2")
	expect(t, "the servers", s.single.processes(t)+s.pair.processes(t), s.servers)
}
