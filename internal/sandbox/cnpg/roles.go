package cnpg

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// takePasswords returns, for each managed role, the version of the Secret that its password came from.
func (o *Operator) takePasswords(ctx context.Context, cluster *kube.Object, primary instance) (kube.Fields, error) {
	spec, err := specOf(cluster)
	if err != nil || primary.database != nil && !primary.ready() {
		return kube.Fields{}, err
	}
	taken := kube.Fields{}
	var roles []postgres.Role
	for _, managed := range spec.Managed.Roles {
		role := postgres.Role{Name: managed.Name, MemberOf: managed.InRoles}
		if name := managed.PasswordSecret.Name; name != "" {
			secret, err := o.client.Secret(ctx, cluster.GetNamespace(), name)
			if apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			role.Password, taken[role.Name] = string(secret.Data[corev1.BasicAuthPasswordKey]), kube.Fields{"resourceVersion": secret.ResourceVersion}
		}
		roles = append(roles, role)
	}
	if db, wanted := primary.database, fmt.Sprintf("%q", roles); db != nil && db.roles != wanted {
		app := spec.application()
		if err := db.Provide(ctx, roles, app.Database, app.Owner); err != nil {
			return nil, err
		}
		db.roles = wanted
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
