package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// expectRows fails unless each pattern matches a line of a table.
func expectRows(t *testing.T, table string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(table) {
			t.Errorf("no row matches %s:\n%s", pattern, table)
		}
	}
}

func grantManifest(name, cluster, uid string) string {
	return fmt.Sprintf(`
apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceDataPlaneGrant
metadata: {name: %s}
spec:
  kdcCluster: {name: %s, uid: %q}
  families: [postgresql]
  disclosure: ProjectCredentialsToClusterAdministrators
`, name, cluster, uid)
}

func serviceManifest(name, cluster string) string {
	return fmt.Sprintf(`
apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedService
metadata: {name: %s}
spec:
  classRef: {name: postgresql}
  planRef: {name: postgresql-tenant-dev}
  placement: {clusterRef: {name: %s}}
`, name, cluster)
}

func TestAdminGrantsAClusterPlacesAServiceAndRevokes(t *testing.T) {
	t.Parallel()
	dir := testDir(t)
	operator := sandboxUp(t, dir, "--postgresql=none").kubectl
	acme, globex := operator.as("acme-prod-admin"), operator.as("globex-dev-admin")

	expectRows(t, acme.run(t, "get", "dataplanes,servicedataplanegrants,dispositions,managedservices", "-n", "acme-prod"),
		`^dataplane\.\S+/dp-\S+ +db-cluster +Active `,
		`^servicedataplanegrant\.\S+/db-cluster .* Bound `,
		`^disposition\.\S+ .*orders-db .* Active `,
		`^managedservice\.\S+/orders-db .* Ready `)
	acme.fails(t, "Forbidden", "get", "dataplanes", "-n", "globex-dev")

	planes := globex.follow(t, "get", "dataplanes", "--watch")
	globex.run(t, "annotate", "kdccluster", "db-cluster", "services.kube-dc.com/data-plane=enabled", "services.kube-dc.com/families=postgresql")
	planes.await(t, "Bootstrapping")
	uid := globex.run(t, "get", "kdccluster", "db-cluster", "-o", "jsonpath={.metadata.uid}")
	globex.stdin(grantManifest("db-cluster", "db-cluster", uid)).run(t, "apply", "-f", "-")
	planes.await(t, "Bootstrapping", "Active")

	globex.stdin(serviceManifest("billing-db", "db-cluster")).run(t, "apply", "-f", "-")
	globex.run(t, "wait", "--for=condition=Ready", "managedservice/billing-db", "--timeout="+patience.String())
	expectRows(t, globex.run(t, "get", "dispositions"), `billing-db .* Active `)
	cpu := globex.run(t, "get", "dispositions", "-o", "jsonpath={.items[0].spec.reserved.cpu}")
	globex.run(t, "wait", "dataplane/dp-"+uid, "--for=jsonpath={.status.capacity.reserved.cpu}="+cpu, "--timeout="+patience.String())
	expectRows(t, operator.as("tenant-globex-dev-db-cluster").run(t, "get", "clusters.postgresql.cnpg.io", "-A", "-o", "name"), `^cluster\.postgresql`)

	globex.run(t, "delete", "servicedataplanegrant", "db-cluster")
	planes.await(t, "Bootstrapping", "Active", "Revoking")

	t.Run("the hub's own roles cover all that it did", func(t *testing.T) {
		log, err := os.ReadFile(filepath.Join(dir, "logs", "hub-0.log"))
		check(t, err)
		trouble := regexp.MustCompile(`(?i)failed to (list|watch)|system:serviceaccount:kube-dc-services:servicehub\\?" cannot`)
		for line := range strings.Lines(string(log)) {
			if trouble.MatchString(line) {
				t.Error(line)
			}
		}
	})
}
