package cnpg

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// takePasswords returns, for each managed role, the version of the Secret that its password came from.
func (o *Operator) takePasswords(ctx context.Context, cluster *kube.Object) (kube.Fields, error) {
	taken := kube.Fields{}
	roles, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "managed", "roles")
	for _, entry := range roles {
		fields, _ := entry.(kube.Fields)
		role := &kube.Object{Object: fields}
		name := kube.String(role, "passwordSecret", "name")
		if name == "" {
			continue
		}
		secret, err := o.client.Get(ctx, kube.Core("Secret"), cluster.GetNamespace(), name)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		taken[kube.String(role, "name")] = kube.Fields{"resourceVersion": secret.GetResourceVersion()}
	}
	return taken, nil
}

// reloadSecret notices, as the operator does, only a Secret that has the reload label.
func (o *Operator) reloadSecret(_ context.Context, secret *kube.Object) error {
	if secret.GetLabels()["cnpg.io/reload"] == "true" {
		o.clusters.Resync()
	}
	return nil
}
