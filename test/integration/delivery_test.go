package integration

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/registrar/delivery"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOnlyAClusterWithoutAnOperatorOfItsOwnIsSelectedForOurs(t *testing.T) {
	t.Parallel()
	m := sharedEnv(t).newProject(t).newMock(t, "db")
	awaitSelection := func(runner, operator bool) {
		t.Helper()
		eventually(t, "the cluster's labels follow", func() error {
			capi, err := m.project.env.objects.Get(t.Context(), crds.CAPICluster, m.Project, m.Name)
			check(t, err)
			labels := capi.GetLabels()
			early, rest := delivery.OperatorLabels(family)
			return expectEqual([]bool{runner, operator}, []bool{labels[delivery.RunnerLabel] != "", labels[early]+labels[rest] != ""})
		})
	}
	report := func(owner protocol.OperatorOwner, admission protocol.Check) {
		m.editReports(func(r *protocol.Report) { r.Families[0].Operator, r.Families[0].Admission = owner, admission })
	}

	report(protocol.OperatorOfTenant, protocol.Failed(protocol.ReasonOperatorUnsuitable))
	m.register(t)
	m.awaitPlane(t, "names the tenant's operator", func(plane *v1alpha1.ServiceDataPlane) error {
		return expectEqual(true, slices.ContainsFunc(plane.Status.Blockers, func(b v1alpha1.Blocker) bool { return b.Reason == "OperatorUnsuitable" }))
	})
	awaitSelection(true, false)

	report(protocol.OperatorAbsent, protocol.Failed(protocol.ReasonOperatorMissing))
	awaitSelection(true, true)

	report(protocol.OperatorOfTenant, protocol.Passed())
	m.awaitCondition(t, v1alpha1.ConditionAcceptingPlacements, metav1.ConditionTrue, "")
	awaitSelection(true, false)
}
