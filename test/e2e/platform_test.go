//go:build e2e

package e2e

import (
	"encoding/base64"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const (
	kdcCluster  = "kdccluster/db-cluster"
	capiCluster = "clusters.cluster.x-k8s.io/db-cluster"
)

func postgresImage(t *testing.T) string {
	return "localhost/e2e/postgresql:" + readFile(t, state, "postgresql-release")
}

func newClient(t *testing.T) *kube.Client {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(state, "kube", "super-admin.conf"))
	check(t, err)
	client, err := kube.NewClient(config)
	check(t, err)
	return client
}

// playKubeDC makes a Project with a bucket, and a cluster that is the node itself.
func playKubeDC(t *testing.T) {
	client := newClient(t)
	check(t, crds.Set{}.Install(t.Context(), client,
		crds.KdcCluster, crds.CAPICluster, crds.KamajiControlPlane, crds.TenantControlPlane, crds.ClusterProfile, crds.BucketClaim))
	operator.apply(t, manifest(t, "project.yaml", fields{"IMAGE": postgresImage(t)}))

	bucket, err := kube.Decode([]byte(manifest(t, "bucket.yaml", nil)))
	check(t, err)
	claim := create(t, client, nil, bucket[0])
	for _, object := range bucket[1:] {
		create(t, client, claim, object)
	}

	kubeconfig := base64.StdEncoding.EncodeToString([]byte(readFile(t, state, "kube", "admin.conf")))
	chain, err := kube.Decode([]byte(manifest(t, "cluster.yaml", fields{"KUBECONFIG": kubeconfig})))
	check(t, err)
	var owner *kube.Object
	for _, object := range chain {
		owner = create(t, client, owner, object)
	}
}

func create(t *testing.T, client *kube.Client, owner, object *kube.Object) *kube.Object {
	t.Helper()
	if owner != nil {
		kube.ControlledBy(owner, object)
	}
	created, err := client.Of(object).Create(t.Context(), object, metav1.CreateOptions{})
	check(t, err)
	if status, ok := object.Object["status"].(kube.Fields); ok {
		check(t, client.SetStatus(t.Context(), created, status))
	}
	return created
}

// playSveltos delivers the family once the hub has selected the cluster for it.
// The operator comes from its release manifest, in place of its Helm chart.
func playSveltos(t *testing.T) {
	const profile = "clusterprofile/service-family-postgresql"
	operator.in(project).await(t, capiCluster, `{.metadata.labels.family\.services\.kube-dc\.com/postgresql}`, "enabled")
	operator.apply(t, readFile(t, state, "cloudnative-pg.yaml"))
	// Its limit of a tenth of a core would only slow the test down.
	operator.in("cnpg-system").run(t, "set", "resources", "deployment/cnpg-controller-manager", "--limits=cpu=1")
	for ref := range strings.FieldsSeq(operator.get(t, profile, `{range .spec.policyRefs[*]}{.namespace}/{.name} {end}`)) {
		namespace, name, _ := strings.Cut(ref, "/")
		operator.apply(t, operator.in(namespace).get(t, "configmap/"+name, `{.data.runner\.yaml}`))
	}
}

func (*scenario) publishCatalog(t *testing.T) {
	catalog := operator.run(t, "kustomize", "testdata/catalog")
	catalog = strings.ReplaceAll(catalog, "${IMAGE}", postgresImage(t))
	operator.apply(t, catalog)
	admin.await(t, "serviceofferings", "{.items[*].metadata.name}", "postgresql-tenant-dev postgresql-tenant-ha")
}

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

func (*scenario) registerCluster(t *testing.T) {
	grantCluster(t)
	playSveltos(t)
	awaitActive(t, "1")
}

func (s *scenario) revoke(t *testing.T) {
	plane := dataPlane(t)
	admin.run(t, "delete", "servicedataplanegrant/db-cluster", "--wait=false")
	admin.await(t, plane, "{.status.phase}", "Revoking")
	admin.await(t, plane, "{.status.phase} {.status.remoteRelease.state}", "Retired Released")
	s.retained = s.latest
	s.retained.awaitOutcome(t, "Retained true")
	s.retained.expectRows(t, "1,2,4")
}

func (s *scenario) recoverRevoked(t *testing.T) {
	eventually(t, func() error {
		if admin.exists(t, "servicedataplanegrant/db-cluster") {
			return errors.New("the withdrawn grant is still there")
		}
		return nil
	})
	grantCluster(t)
	awaitActive(t, "2")
	s.latest = s.retained.copyTo(t, "after-revocation")
	s.latest.expectRows(t, "1,2,4")
	s.retained.deleteNamespace(t)
}
