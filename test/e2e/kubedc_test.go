//go:build e2e

package e2e

import (
	"encoding/base64"
	"path/filepath"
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

func newClient(t *testing.T) *kube.Client {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(state, "kube", "super-admin.conf"))
	check(t, err)
	client, err := kube.NewClient(config)
	check(t, err)
	return client
}

func decode(t *testing.T, manifest string) []*kube.Object {
	t.Helper()
	objects, err := kube.Decode([]byte(manifest))
	check(t, err)
	return objects
}

// playKubeDC makes a Project with a bucket, and a tenant cluster that is the management cluster itself.
func playKubeDC(t *testing.T) {
	if operator.exists(t, "namespace/"+project) {
		return
	}
	client := newClient(t)
	check(t, crds.Set{}.Install(t.Context(), client, crds.KdcCluster, crds.CAPICluster, crds.KamajiControlPlane, crds.TenantControlPlane, crds.BucketClaim))
	// Sveltos finds the version of a control plane's kind by the label of Cluster API's contract.
	operator.run(t, "label", "crd", crds.KamajiControlPlane.Resource().GroupResource().String(), "cluster.x-k8s.io/v1beta2="+crds.KamajiControlPlane.Version)
	operator.apply(t, manifest(t, "project.yaml", fields{"IMAGE": shippedImage(t)}))
	operator.in(project).apply(t, manifest(t, "claim.yaml", nil))
	bindClaim(t, "acme-prod-db-backups")

	kubeconfig := base64.StdEncoding.EncodeToString([]byte(readFile(t, state, "kube", "admin.conf")))
	var owner *kube.Object
	for _, object := range decode(t, manifest(t, "cluster.yaml", fields{"KUBECONFIG": kubeconfig})) {
		owner = create(t, client, owner, object)
	}
}

// bindClaim plays the provisioner of the Project's bucket claim.
func bindClaim(t *testing.T, bucket string) {
	client := newClient(t)
	claim, err := client.Get(t.Context(), crds.BucketClaim, project, "db-backups")
	check(t, err)
	for _, object := range decode(t, manifest(t, "bucket.yaml", fields{"BUCKET": bucket})) {
		create(t, client, claim, object)
	}
	check(t, client.SetStatus(t.Context(), claim, kube.Fields{"phase": "Bound"}))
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
