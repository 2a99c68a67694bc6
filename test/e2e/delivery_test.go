//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/hub/registrar/delivery"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	operatorProfile = "service-operator-postgresql"
	earlyProfile    = operatorProfile + "-early"
)

var (
	// operatorRelease is Helm, for the release that the shipped profiles and CloudNativePG's own manual both name.
	operatorRelease = helm.in("cnpg-system")
	runner          = operator.in(protocol.Namespace)
)

type deliveryScenario struct{ db *database }

func (s *deliveryScenario) steps() []step {
	return []step{
		{"a tenant's operator that does not fit blocks the cluster, with a reason", s.blockOnOwnOperator},
		{"a tenant's operator that fits is used and left as it is", s.useOwnOperator},
		{"a deleted runner comes back", s.restoreRunner},
		{"revocation retires the plane and keeps the rows", s.revoke},
		{"after the tenant has cleaned up, a second grant works, and the rows load into a new service", s.grantAgain},
		{"an operator upgrade reaches only its own stage, and restarts no database", s.upgradeOperator},
	}
}

func installOwnOperator(t *testing.T, values ...string) {
	operatorRelease.with("upgrade", "--install", "--wait", "--create-namespace", "cnpg", "cloudnative-pg", "--repo=http://"+chartAddress,
		"--version="+shippedChart, "--set=config.data.INHERITED_LABELS=team").run(t, values...)
}

func (s *deliveryScenario) blockOnOwnOperator(t *testing.T) {
	loadImages.run(t, "operator-"+operatorReleases[earlierChart])
	installOwnOperator(t, "--set=config.clusterWide=false")
	createHubNamespace(t)
	release.run(t, "--set=registrar.revocationGrace=20s")
	awaitAPI(t)
	// The tenant's release is newer than the platform's, so that taking it over would downgrade it.
	publish(t, strings.ReplaceAll(renderCatalog(t, artifacts, "patches.yaml"), "chartVersion: "+shippedChart, "chartVersion: "+earlierChart))
	grantCluster(t)
	hint := admin.awaitAny(t, dataPlane(t), `{.status.blockers[?(@.reason=="OperatorUnsuitable")].hint}`)
	expectText(t, "the hint", hint, "watch every namespace")
	expect(t, "acceptingServices", admin.get(t, dataPlane(t), "{.status.acceptingServices}"), "false")
}

func (s *deliveryScenario) useOwnOperator(t *testing.T) {
	installOwnOperator(t)
	before := operatorRelease.run(t, "history", "cnpg")
	awaitActive(t, "1")
	s.db = newDatabase(t, "orders", devPlan)
	s.db.query(t, "INSERT INTO orders VALUES (1)")
	expect(t, "the tenant's release", operatorRelease.run(t, "history", "cnpg"), before)
	expect(t, "what Sveltos delivers", operator.in(project).get(t, "clustersummaries", "{.items[*].metadata.name}"), "service-runner-capi-db-cluster")
}

func (s *deliveryScenario) restoreRunner(t *testing.T) {
	before, began := s.db.processes(t), time.Now()
	runner.run(t, "delete", "deployment/runner")
	runner.await(t, "deployment/runner", "{.status.readyReplicas}", "1")
	expectWithin(t, "until a deleted runner is back", time.Since(began), 3*time.Minute)
	s.db.awaitReady(t)
	s.db.bind(t, v1alpha1.RoleReadonly).expectRows(t, "1")
	expect(t, "the server", s.db.processes(t), before)
}

func (s *deliveryScenario) revoke(t *testing.T) {
	plane := dataPlane(t)
	admin.run(t, "delete", "servicedataplanegrant/db-cluster", "--wait=false")
	admin.await(t, plane, "{.status.phase}", "Revoking")
	admin.await(t, plane, "{.status.phase} {.status.remoteRelease.state}", "Retired Released")
	s.db.awaitOutcome(t, "Retained true")
	s.db.expectRows(t, "1")
}

func (s *deliveryScenario) grantAgain(t *testing.T) {
	dump := s.db.dump(t)
	s.db.deleteNamespace(t)
	operatorRelease.run(t, "uninstall", "cnpg", "--wait")
	operator.run(t, "delete", "namespace", protocol.Namespace, "cnpg-system")
	admin.await(t, "servicedataplanegrants", "{.items[*].metadata.name}", "")
	grantCluster(t)
	awaitActive(t, "2")
	createService(t, "again", haPlan)
	s.db = awaitDatabase(t, "again")
	s.db.query(t, dump)
	s.db.expectRows(t, "1")
}

// operatorProfiles returns the profile of the cluster's stage, which depends on its UID, and that of the other stage.
func operatorProfiles(t *testing.T) (own, other string) {
	if early, _ := delivery.OperatorLabels(v1alpha1.FamilyPostgreSQL); strings.Contains(operator.in(project).get(t, capiCluster, "{.metadata.labels}"), early) {
		return earlyProfile, operatorProfile
	}
	return operatorProfile, earlyProfile
}

func (s *deliveryScenario) upgradeOperator(t *testing.T) {
	own, other := operatorProfiles(t)
	upgrade := func(profile string) {
		operator.run(t, "patch", "clusterprofile", profile, "--type=json", "--patch",
			fmt.Sprintf(`[{"op": "replace", "path": "/spec/helmCharts/0/chartVersion", "value": %q}]`, shippedChart))
	}
	const managerHash = "{.status.cloudNativePGOperatorHash}"
	servers, manager := s.db.processes(t), s.db.tenant().get(t, s.db.engine(), managerHash)
	writer := s.db.startWriter(t, 0)
	upgrade(other)
	expect(t, "the clusters of the other stage", operator.get(t, "clusterprofile/"+other, "{.status.matchingClusters}"), "")
	upgrade(own)
	awaitOperator(t, operatorReleases[shippedChart])
	eventually(t, func() error {
		if s.db.tenant().get(t, s.db.engine(), managerHash) == manager {
			return fmt.Errorf("the new operator has not seen %s", s.db.name)
		}
		return nil
	})
	s.db.awaitManagers(t, operatorReleases[shippedChart])
	s.db.awaitReady(t)
	expectWithin(t, "pause in writes, operator upgrade", writer.finish(t).length(), switchoverPause)
	expect(t, "the servers", s.db.processes(t), servers)
}

// awaitOperator waits until one operator runs, of that release and marked as the platform's.
func awaitOperator(t *testing.T, release string) {
	t.Helper()
	operator.in("cnpg-system").await(t, "pods",
		`{range .items[*]}{.spec.containers[0].image} {.metadata.annotations.services\.kube-dc\.com/delivery} {.status.containerStatuses[0].ready}{end}`,
		"ghcr.io/cloudnative-pg/cloudnative-pg:"+release+" platform true")
	operator.await(t, "service"+dataPlane(t), "{.status.engineOperators[*].version}", release)
}

// awaitManagers waits until each instance runs the operator's program of that release.
func (d *database) awaitManagers(t *testing.T, release string) {
	t.Helper()
	for pod := range strings.FieldsSeq(d.tenant().run(t, "get", "pods", "--selector=cnpg.io/podRole=instance", "--output=name")) {
		eventually(t, func() error {
			version, err := d.tenant().try(t, "exec", pod, "--container=postgres", "--", "/proc/1/exe", "version")
			if err == nil && !strings.Contains(version, release) {
				err = fmt.Errorf("%s runs %s", pod, version)
			}
			return err
		})
	}
}
