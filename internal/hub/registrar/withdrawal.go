package registrar

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// FollowedWithdrawal returns status.followsWithdrawalOf for a grant that is being
// created. That is the UID of the last bound grant if its consent has ended, and
// "" otherwise. It reads uncached and does not wait for the registrar, so it is
// right even within a second of the withdrawal, or during a failover.
func FollowedWithdrawal(ctx context.Context, client versioned.Interface, m *management.Client, grant *v1alpha1.ServiceDataPlaneGrant) (types.UID, error) {
	c := clusterOfGrant(grant)
	plane, err := readPlane(ctx, client, c)
	if err != nil || !c.owns(plane) || plane.Status.Registration.Grant == nil {
		return "", err
	}
	project, _, err := m.ReadProject(ctx, c.Namespace)
	if err != nil || project.UID != plane.Spec.Source.ProjectUID {
		return "", err
	}

	record := recordOf(plane)
	if !record.Live() {
		return record.Grant.UID, nil
	}
	var in lifecycle.Inputs
	if in.Grants, err = readGrants(ctx, client, c); err != nil {
		return "", err
	}
	if in.Source.Cluster.Value, in.Source.Cluster.Presence, err = m.ReadCluster(ctx, c.Namespace, c.Name); err != nil {
		return "", err
	}
	if in.Source.Cluster.Value.UID == c.UID && lifecycle.Withdrawal(record, in) != "" {
		return record.Grant.UID, nil
	}
	return "", nil
}
