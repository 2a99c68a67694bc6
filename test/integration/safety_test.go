package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// This test keeps in CI what the end-to-end test showed on the real operator.
func TestAServiceSaysWhatIsWrongAndCanBeMended(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	r := &serviceRig{project: p, cluster: p.activeCluster(t, "db")}
	asked := p.newService("orders", "db")
	asked.Spec.PlanRef.Name = upgradablePlan(t, p.env).Name
	p.createService(t, asked)
	r.service = r.awaitReady(t)

	_ = t.Run("a cut in replication shows", r.showsACut) &&
		t.Run("a wrong setting leaves the service Ready", r.refusesASetting) &&
		t.Run("an expansion reaches a stopped instance", r.expandsAFullVolume) &&
		t.Run("volumes grow by themselves, through the ledger", r.growsByItself) &&
		t.Run("a correction reaches a pod that cannot start", r.goesBack) &&
		t.Run("backups that are turned on again start with a base backup", r.restartsTheArchive)
}

func (r *serviceRig) awaitReady(t *testing.T) *v1alpha1.ManagedService {
	t.Helper()
	return r.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

// awaitFalse returns the condition's message.
func (r *serviceRig) awaitFalse(t *testing.T, conditionType, reason string) string {
	t.Helper()
	return meta.FindStatusCondition(r.awaitServiceCondition(t, "orders", conditionType, metav1.ConditionFalse, reason).Status.Conditions, conditionType).Message
}

func (r *serviceRig) edit(t *testing.T, spec string) {
	t.Helper()
	r.kubectl(sandbox.Admin).run(t, "patch", "managedservice/orders", "--type=merge", "-p", `{"spec":`+spec+`}`)
}

func (r *serviceRig) fill(t *testing.T, used string) {
	t.Helper()
	claim := kube.Core("PersistentVolumeClaim").New(r.service.Status.InstanceNamespace, "orders-1", nil)
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), claim, cnpg.UsedAnnotation, used))
}

func (r *serviceRig) showsACut(t *testing.T) {
	check(t, hasCondition(r.service.Status.Conditions, v1alpha1.ConditionReplicationReady, metav1.ConditionTrue, ""))
	engine := r.cluster.engineOf(t, r.service)
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.ReplicationAnnotation, "cut"))
	r.awaitFalse(t, v1alpha1.ConditionReady, "NoSynchronousStandby")
	check(t, r.cluster.tenant.objects.Annotate(t.Context(), engine, cnpg.ReplicationAnnotation, "mended"))
	r.awaitReady(t)
}

func (r *serviceRig) refusesASetting(t *testing.T) {
	r.edit(t, `{"parameters":{"postgresql":{"parameters":{"work_mem":"8mb"}}}}`)
	service := r.awaitServiceCondition(t, "orders", v1alpha1.ConditionReconciled, metav1.ConditionFalse, v1alpha1.ReasonParameterSchemaRejected)
	check(t, hasCondition(service.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, ""))

	r.edit(t, `{"parameters":{"postgresql":{"parameters":{"work_mem":8192,"shared_buffers":131072}}},"maintenance":{"applyImmediately":true}}`)
	eventually(t, "the operator has taken the setting", func() error {
		return expectEqual("1GB", kube.String(r.cluster.engineOf(t, r.service), "spec", "postgresql", "parameters", "shared_buffers"))
	})
	r.isRejected(t, newOperation(r.service, v1alpha1.OperationResize, &v1alpha1.OperationParameters{Memory: new(resource.MustParse("512Mi"))}),
		v1alpha1.ReasonInvalidParameters)

	asked := r.newService("reserved", "db")
	asked.Spec.Parameters = apitest.JSON(`{"owner":"postgres"}`)
	predicted, err := r.admin.hub.ManagedServices(r.name).Create(t.Context(), asked, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	if refusal := meta.FindStatusCondition(predicted.Status.Conditions, v1alpha1.ConditionAccepted); !strings.Contains(refusal.Message, "owner: this value is reserved") {
		t.Errorf("got %v", refusal)
	}
}

func (r *serviceRig) expandsAFullVolume(t *testing.T) {
	r.fill(t, "17Gi")
	r.awaitFalse(t, v1alpha1.ConditionStorageReady, v1alpha1.ReasonDiskFilling)
	usage := r.awaitReady(t).Status.Usage.Storage
	check(t, expectEqual("17Gi of 20Gi, 85%", fmt.Sprintf("%s of %s, %d%%", &usage.Used, &usage.Capacity, usage.Percent)))

	r.fill(t, "20Gi")
	r.awaitFalse(t, v1alpha1.ConditionEngineReady, "DiskFull")
	r.awaitFalse(t, v1alpha1.ConditionConnectivityReady, "NoPrimary")
	r.isRejected(t, newOperation(r.service, v1alpha1.OperationResize, &v1alpha1.OperationParameters{CPU: new(resource.MustParse("3"))}), v1alpha1.ReasonClusterNotHealthy)
	r.expand(t, r.service, "100Gi")
	r.awaitReady(t)
}

// growsByItself has a budget of 256Gi for the two volumes.
func (r *serviceRig) growsByItself(t *testing.T) {
	r.edit(t, `{"storage":{"autoGrow":{"maxSize":"200Gi"}}}`)
	r.fill(t, "85Gi")
	eventually(t, "the ledger has refused", func() error {
		return expectEqual(true, strings.Contains(r.awaitFalse(t, v1alpha1.ConditionStorageReady, v1alpha1.ReasonDiskFilling), "It cannot grow by itself"))
	})
	check(t, expectEqual("100Gi", kube.String(r.cluster.engineOf(t, r.service), "spec", "storage", "size")))

	r.edit(t, `{"storage":{"autoGrow":{"maxSize":"120Gi"}}}`)
	grown := r.awaitServiceCondition(t, "orders", v1alpha1.ConditionStorageReady, metav1.ConditionTrue, "")
	check(t, expectEqual("120Gi", grown.Status.Usage.Storage.Capacity.String()))
	check(t, expectEqual("120Gi", r.kubectl(sandbox.Admin).run(t, "get", "dispositions", "-o", "jsonpath={.items[0].spec.reserved.storage}")))
}

func (r *serviceRig) goesBack(t *testing.T) {
	upgrade := func(image string) *serviceOperation {
		return newOperation(r.service, v1alpha1.OperationMinorUpgrade, &v1alpha1.OperationParameters{ImageName: image})
	}
	stuck := r.request(t, upgrade(missingImage))
	r.env.kubectl().run(t, "annotate", "serviceoperation", stuck.Name, "-n", r.name, v1alpha1.AnnotationApproved+"=true")
	r.awaitFalse(t, v1alpha1.ConditionEngineReady, "ImagePullFailing")
	r.succeeds(t, upgrade(r.service.Status.EffectiveConfiguration.Image))
	r.awaitOperation(t, stuck, v1alpha1.OperationFailed, v1alpha1.ReasonSuperseded)
}

func (r *serviceRig) restartsTheArchive(t *testing.T) {
	first := r.awaitReady(t).Status.LastBackup.Name
	r.edit(t, `{"parameters":{"backup":{"enabled":false}}}`)
	r.awaitRestorable(t, first, v1alpha1.ReasonArchiveBroken)
	resume := r.cluster.pauseEngine(t)
	r.edit(t, `{"parameters":{"backup":{"enabled":true}}}`)
	r.awaitFalse(t, v1alpha1.ConditionBackupReady, "BaseBackupPending")
	resume()
	r.awaitReady(t)
	next := r.awaitService(t, "orders", "has a new backup", func(s *v1alpha1.ManagedService) error { return expectEqual(false, s.Status.LastBackup.Name == first) })
	r.awaitRestorable(t, next.Status.LastBackup.Name, v1alpha1.ReasonBackupAvailable)
}
