package kubedc

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/program/observed"
)

// FuzzParse reads one object as each of the management cluster's kinds. Its name and namespace are valid, as the API server ensures.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"metadata":{"annotations":{"services.kube-dc.com/data-plane":" Enabled","services.kube-dc.com/families":"a,,B"},
		"labels":{"family.services.kube-dc.com/a":"enabled"},"ownerReferences":[{"apiVersion":"a/b","kind":"C","uid":"d","controller":true}]},
		"spec":{"enableClusterAPI":true,"networkProfile":{"port":6443},"controlPlaneRef":{"apiGroup":"controlplane.cluster.x-k8s.io","kind":"KamajiControlPlane","name":"a"},
		"clusterSelector":{"matchLabels":{"a":"b"},"matchExpressions":[{"key":"c"}]}},"status":{"phase":"Bound"},"data":{"admin.svc":"YQ=="}}`), "my-bucket.1")
	f.Fuzz(func(t *testing.T, document []byte, bucketName string) {
		keys := &corev1.Secret{Data: map[string][]byte{"AWS_ACCESS_KEY_ID": {'a'}, "AWS_SECRET_ACCESS_KEY": {'b'}}}
		bucket, presence, _ := ParseBucket(&corev1.ConfigMap{Data: map[string]string{"BUCKET_NAME": bucketName}}, keys)
		if presence == observed.Present && path.Base(url.PathEscape(bucket.Name)) != bucketName {
			t.Errorf("the bucket %q is not safe in a path", bucketName)
		}

		object := &unstructured.Unstructured{}
		if utiljson.Unmarshal(document, &object.Object) != nil {
			return
		}
		if object.SetName("db"); object.GetName() != "db" {
			return
		}
		object.SetNamespace("acme")
		parseKamajiControlPlane(object)
		parseAdminSecret(object)
		parseBucketClaim(object)
		parseClusterProfile(object)
		if families := parseCluster(object).Families; slices.ContainsFunc(families, func(family string) bool { return len(validation.IsDNS1123Label(family)) > 0 }) {
			t.Errorf("the families %q hold free text", families)
		}
		if name := parseCAPICluster(object).controlPlane; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			t.Errorf("the control plane %q is not a name", name)
		}
		if server := parseTenantControlPlane(object).server; !strings.HasPrefix(server, "https://db.acme.svc:") {
			t.Errorf("the address %q leads elsewhere", server)
		}
	})
}
