//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	artifacts = "../../artifacts"
	devPlan   = "postgresql-tenant-dev"
	haPlan    = "postgresql-tenant-ha"

	earlierImage = "ghcr.io/cloudnative-pg/postgresql:17.10-system-trixie"
	// laterImage is of the next major version. It can take over the data of earlierImage, but not that of the shipped image.
	laterImage = "ghcr.io/cloudnative-pg/postgresql:18.6-system-trixie"
	// missingImage is older than the shipped one, since a new service gets the newest.
	missingImage = "registry.invalid/postgresql:17.1"
)

// platformSteps come before the scenarios that share a cluster.
var platformSteps = []step{
	{"the chart installs under the restricted policy with verified TLS", installChart},
	{"the catalog component publishes its plans", publishCatalog},
	{"Sveltos delivers to a granted cluster, which becomes an Active data plane", func(t *testing.T) {
		grantCluster(t)
		awaitActive(t, "1")
	}},
}

func shippedImage(t *testing.T) string {
	return regexp.MustCompile(`ghcr\.io/\S+`).FindString(readFile(t, artifacts, "catalog", "plan-ha.yaml"))
}

// renderCatalog builds the example component of a release's artifacts, with a file of more patches.
func renderCatalog(t *testing.T, artifacts, patches string) string {
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(artifacts)))
	kustomization := manifest(t, "catalog.yaml", fields{
		"CHARTS":  chartAddress,
		"DAY":     time.Now().UTC().AddDate(0, 0, 3).Weekday().String(),
		"PATCHES": manifest(t, patches, fields{"IMAGE": shippedImage(t), "EARLIER_IMAGE": earlierImage, "LATER_IMAGE": laterImage, "MISSING_IMAGE": missingImage}),
	})
	check(t, os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte(kustomization), 0o600))
	return operator.run(t, "kustomize", folder)
}

func publish(t *testing.T, catalog string) {
	operator.reading(catalog).run(t, "apply", "--server-side", "--force-conflicts", "--filename=-")
	admin.await(t, "serviceofferings", "{.items[*].metadata.name}", devPlan+" "+haPlan)
}

func publishCatalog(t *testing.T) { publish(t, renderCatalog(t, artifacts, "patches.yaml")) }

func dataPlane(t *testing.T) string {
	return "dataplane/dp-" + admin.get(t, kdcCluster, "{.metadata.uid}")
}

func grantCluster(t *testing.T) {
	admin.apply(t, manifest(t, "grant.yaml", fields{"UID": admin.get(t, kdcCluster, "{.metadata.uid}")}))
	admin.run(t, "annotate", "--overwrite", kdcCluster, group+"/data-plane=enabled", group+"/families=postgresql")
}

func awaitActive(t *testing.T, generation string) {
	plane := dataPlane(t)
	admin.await(t, plane, "{.status.phase} {.status.generation} {.status.acceptingServices}", "Active "+generation+" true")
	for _, fitness := range []string{"FamilyAdmissionReady", "ObjectStoreReachable", "InClusterAPIHealthy", "BackupAdmissionReady"} {
		admin.await(t, plane, condition(fitness, "status"), "True")
	}
}

// resetCluster undoes what an earlier scenario left, even one that failed halfway.
func resetCluster(t *testing.T) {
	store.refuseBaseBackups.Store(false)
	mendReplication(t)
	for _, name := range workers {
		startWorker(t, name)
	}
	operator.with("uncordon").run(t, workers...)
	operator.in("shop").run(t, "delete", "pod", "hog", "--ignore-not-found")
	publishCatalog(t)
	for name := range strings.FieldsSeq(admin.get(t, "managedservices", "{.items[*].metadata.name}")) {
		placed(t, name).startDeletion(t, v1alpha1.DeletionDelete)
	}
	admin.await(t, "managedservices", "{.items[*].metadata.name}", "")
	admin.run(t, "delete", "servicebindings,serviceoperations", "--all")
}
