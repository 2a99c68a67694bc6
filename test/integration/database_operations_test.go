package integration

import (
	"cmp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const startTime = "SELECT pg_postmaster_start_time()"

func (r *databaseRig) movesItsPrimary(t *testing.T) {
	const server = "SELECT current_setting('cluster_name'), (" + allOrders + ")"
	r.psql("orders").run(t, "INSERT INTO orders VALUES (5)")
	r.succeeds(t, newOperation(r.service, v1alpha1.OperationSwitchover, &v1alpha1.OperationParameters{TargetInstance: "orders-2"}))
	check(t, expectEqual("orders-2|5", r.psql("orders").run(t, server)))
	r.awaitReady(t)
	r.succeeds(t, newOperation(r.service, v1alpha1.OperationFailover, nil))
	check(t, expectEqual("orders-1|5", r.psql("orders").run(t, server)))
	r.awaitReady(t)
}

// restartsOnce holds the operator while the runner is replaced, so that two runners get the request.
func (r *databaseRig) restartsOnce(t *testing.T) {
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	started, resume := r.psql("orders").run(t, startTime), r.cluster.pauseEngine(t)
	restart := r.starts(t, newOperation(r.service, v1alpha1.OperationRestart, nil))
	r.awaitFalse(t, v1alpha1.ConditionEngineReady, "Updating")
	first := r.cluster.engineOf(t, r.service).GetAnnotations()[restartedAt]
	r.cluster.Runner.Stop()
	check(t, r.cluster.Runner.Start())
	resume()
	r.awaitOperation(t, restart, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	check(t, expectEqual(first, r.cluster.engineOf(t, r.service).GetAnnotations()[restartedAt]))
	check(t, expectEqual(false, started == r.psql("orders").run(t, startTime)))
}

func (r *databaseRig) installsExtensions(t *testing.T) {
	list := func(extensions string) {
		r.kubectl(sandbox.Admin).run(t, "patch", "managedservice", "orders", "--type=merge", "-p", `{"spec": {"parameters": {"extensions": `+extensions+`}}}`)
		r.awaitService(t, "orders", "has applied its extensions", func(s *v1alpha1.ManagedService) error {
			return cmp.Or(expectEqual(s.Generation, s.Status.AppliedGeneration), hasCondition(s.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, ""))
		})
	}
	list(`["citext"]`)
	r.psql("orders").run(t, "CREATE TABLE names AS SELECT 'Ada'::citext AS name")
	list(`[]`)
	check(t, expectEqual("Ada", r.psql("orders").run(t, "SELECT name FROM names WHERE name = 'ADA'")))
}

func (r *databaseRig) hibernates(t *testing.T) {
	awaitCapacity := func(what string, holds func(v1alpha1.Capacity) bool) {
		r.cluster.awaitPlane(t, what, func(p *v1alpha1.ServiceDataPlane) error { return expectEqual(true, holds(*p.Status.Capacity)) })
	}
	reserves := func(cores int64) func(v1alpha1.Capacity) bool {
		return func(c v1alpha1.Capacity) bool { return c.Reserved.CPU.Value() == cores }
	}
	others := r.cluster.awaitPhase(t, v1alpha1.RegistrationActive).Status.Capacity.Reserved.CPU.Value() - 4
	r.succeeds(t, newOperation(r.service, v1alpha1.OperationHibernate, nil))
	r.awaitFalse(t, v1alpha1.ConditionReady, "Hibernated")
	r.psql("orders").fails(t, "no instance is ready", allOrders)
	awaitCapacity("has freed the compute", reserves(others))

	r.tenant().run(t, "cordon", "--selector=!none")
	awaitCapacity("has no workers", func(c v1alpha1.Capacity) bool { return c.Total.CPU.IsZero() })
	r.isRejected(t, newOperation(r.service, v1alpha1.OperationResume, nil), v1alpha1.ReasonReservationRejected)
	r.tenant().run(t, "uncordon", "--selector=!none")
	awaitCapacity("has its workers back", func(c v1alpha1.Capacity) bool { return c.Total.CPU.Value() == 24 })

	r.succeeds(t, newOperation(r.service, v1alpha1.OperationResume, nil))
	awaitCapacity("has reserved the compute again", reserves(others+4))
	check(t, expectEqual("5", r.psql("orders").run(t, allOrders)))
	r.awaitReady(t)
}

func (r *databaseRig) upgradesItsMajor(t *testing.T) {
	upgrade := func() *serviceOperation {
		image := catalog.NewestImage(apitest.Deployment(t, "orders").Catalog, "18")
		o := r.request(t, newOperation(r.service, v1alpha1.OperationMajorUpgrade, &v1alpha1.OperationParameters{ImageName: image}))
		r.env.kubectl().run(t, "annotate", "serviceoperation", o.Name, "-n", r.name, v1alpha1.AnnotationApproved+"=true")
		return o
	}
	engine := r.cluster.engineOf(t, r.service)
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.UpgradeAnnotation, "fail"))
	r.awaitOperation(t, upgrade(), v1alpha1.OperationFailed, v1alpha1.ReasonAdapterFailed)
	reverted := r.cluster.engineOf(t, r.service)
	check(t, expectEqual(archiveOf(engine), archiveOf(reverted)))
	check(t, expectEqual(kube.String(engine, "spec", "imageName"), kube.String(reverted, "spec", "imageName")))
	r.psql("orders").run(t, "INSERT INTO orders VALUES (6)")

	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.UpgradeAnnotation, ""))
	result := r.awaitOperation(t, upgrade(), v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted).Status.Result
	record := r.awaitRestorable(t, result[v1alpha1.ResultBackupName], v1alpha1.ReasonBackupAvailable)
	check(t, expectEqual(archiveOf(engine)+"-r1", record.Status.Recovery.ArchivePath))
	check(t, expectEqual("5,6", r.restored(t, newRestore(record, "newer"))))
	check(t, expectEqual("18", r.awaitServiceCondition(t, "newer", v1alpha1.ConditionReady, metav1.ConditionTrue, "").Status.EffectiveConfiguration.EngineVersion))
}
