package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"

	"github.com/servicehub/servicehub/internal/hub/server"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/runner"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
	"github.com/servicehub/servicehub/test/integration/keyvalue"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// runAsProgram makes this test binary the hub or the runner, if it was started under
// that name. It is then the shipped program, with the family keyvalue linked in.
func runAsProgram() {
	switch filepath.Base(os.Args[0]) {
	case "apiserver":
		os.Exit(cli.Run(server.NewCommand(genericapiserver.SetupSignalContext())))
	case "runner":
		os.Exit(cli.Run(runner.NewCommand()))
	}
}

func withKeyValuePrograms(t *testing.T) func(*sandbox.Options) {
	dir := t.TempDir()
	self, err := os.Executable()
	check(t, err)
	for name, target := range map[string]string{"apiserver": self, "runner": self, "sandbox": filepath.Join(sandboxtest.BinDir, "sandbox")} {
		check(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	return func(options *sandbox.Options) { options.BinDir = dir }
}

const keyValueImage, earlierKeyValueImage = "example.com/keyvalue:8.1.4-slim", "example.com/keyvalue:8.1.3-slim"

func (e *env) publishKeyValue(t *testing.T) {
	named := metav1.ObjectMeta{Name: keyvalue.Name}
	plan := apitest.Plan(t)
	plan.ObjectMeta, plan.Spec.ClassRef.Name = named, keyvalue.Name
	plan.Spec.EngineVersion, plan.Spec.AllowedImages = "8", []string{keyValueImage, earlierKeyValueImage}
	plan.Spec.Operations.AutoApprove = plan.Spec.Operations.Allowed
	_, bundleErr := e.hub.ServiceFamilyBundles().Create(t.Context(),
		&v1alpha1.ServiceFamilyBundle{ObjectMeta: named, Spec: v1alpha1.ServiceFamilyBundleSpec{MinRunnerVersion: "0.1.0"}}, metav1.CreateOptions{})
	_, classErr := e.hub.ManagedServiceClasses().Create(t.Context(),
		&v1alpha1.ManagedServiceClass{ObjectMeta: named, Spec: v1alpha1.ManagedServiceClassSpec{Family: keyvalue.Name}}, metav1.CreateOptions{})
	_, planErr := e.hub.ManagedServicePlans().Create(t.Context(), plan, metav1.CreateOptions{})
	check(t, errors.Join(bundleErr, classErr, planErr))
}

// twoFamilies is a cluster with the PostgreSQL service "orders" and the key-value service "cache".
type twoFamilies struct {
	*project
	cluster *cluster
	cache   *v1alpha1.ManagedService
}

func TestASecondFamilyRunsBesidePostgreSQL(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, withKeyValuePrograms(t))
	e.publishKeyValue(t)
	f := twoFamilies{project: e.newProject(t)}
	f.cluster = f.newCluster(t, "db")
	grant := f.cluster.newGrant("db")
	grant.Spec.Families = []string{family, keyvalue.Name}
	_, err := f.admin.hub.ServiceDataPlaneGrants(f.name).Create(t.Context(), grant, metav1.CreateOptions{})
	check(t, err)
	f.cluster.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: v1alpha1.Enabled, v1alpha1.AnnotationFamilies: family + "," + keyvalue.Name})

	cache := f.newService("cache", "db")
	cache.Spec.ClassRef.Name, cache.Spec.PlanRef.Name = keyvalue.Name, keyvalue.Name
	f.createService(t, cache)
	f.readyService(t, "orders", "db")
	f.cache = f.awaitServiceCondition(t, "cache", v1alpha1.ConditionReady, metav1.ConditionTrue, "")

	t.Run("it has its own role and endpoint", f.hasItsOwnShape)
	t.Run("it has its own versions and backup IDs", f.hasItsOwnFormats)
	t.Run("its adapter's bug degrades only its own services", f.adapterFailsAlone)
	t.Run("its outdated adapter degrades only its own services", f.bundleFailsAlone)
}

func (f twoFamilies) hasItsOwnShape(t *testing.T) {
	host := "cache." + f.cache.Status.InstanceNamespace + ".svc"
	check(t, expectEqual([]v1alpha1.Endpoint{{
		Name: v1alpha1.EndpointReadWrite, Addresses: []v1alpha1.EndpointAddress{{Host: host, Port: 6379}}, Verification: v1alpha1.EndpointVerified,
	}}, f.cache.Status.Endpoints))

	f.bind(t, "owner", "cache", v1alpha1.RoleOwner, metav1.NamespaceDefault)
	f.awaitBinding(t, "owner", v1alpha1.ReasonParameterSchemaRejected, 0)
	f.bind(t, "app", "cache", keyvalue.Role, metav1.NamespaceDefault)
	f.succeeds(t, newOperation(f.cache, v1alpha1.OperationRotateCredentials, nil))
	f.awaitBinding(t, "app", v1alpha1.ReasonCredentialDelivered, 2)
	check(t, expectEqual(map[string]string{"host": host, "password": "password-2"}, f.cluster.tenant.secretTexts(t, metav1.NamespaceDefault, "app")))

	_, err := f.admin.hub.ServiceBindings(f.name).Patch(t.Context(), "app", types.MergePatchType,
		[]byte(`{"spec":{"delivery":{"endpointName":"read-only"}}}`), metav1.PatchOptions{})
	check(t, err)
	f.awaitBinding(t, "app", v1alpha1.ReasonParameterSchemaRejected, 0)
}

func (f twoFamilies) hasItsOwnFormats(t *testing.T) {
	check(t, expectEqual("8.1.4", f.cache.Status.EngineDetails["version"]))
	record := f.backUp(t, f.cache)
	recovery := record.Status.Recovery
	check(t, expectEqual([]string{"dump-1", "dump", "8.1.4", ""}, []string{record.Status.Backup.ID, recovery.Format, recovery.EngineVersion, recovery.Database}))

	f.succeeds(t, newOperation(f.cache, v1alpha1.OperationMinorUpgrade, &v1alpha1.OperationParameters{ImageName: earlierKeyValueImage}))
	restore := newRestore(record, "copy")
	restore.Spec.Restore.Target.PlanRef.Name, restore.Spec.Restore.Target.EngineVersion = keyvalue.Name, "8.1.3"
	f.succeeds(t, restore)
	target := f.awaitServiceCondition(t, "copy", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	var revision protocol.Instruction
	check(t, json.Unmarshal([]byte(f.cluster.tenant.secretTexts(t, target.Status.InstanceNamespace, keyvalue.EngineSecret)["revision"]), &revision))
	check(t, expectEqual([]string{"dump-1", earlierKeyValueImage}, []string{revision.Restore.BackupID, revision.Image}))
}

// postgreSQLWorks takes a backup, so the service's status is derived anew while the other family fails.
func (f twoFamilies) postgreSQLWorks(t *testing.T) {
	t.Helper()
	record := f.backUp(t, f.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, ""))
	f.awaitService(t, "orders", "is Ready with its new backup", func(s *v1alpha1.ManagedService) error {
		return cmp.Or(expectEqual(false, s.Status.LastBackup == nil || s.Status.LastBackup.CompletedAt.Before(record.Status.Backup.CompletedAt)),
			hasCondition(s.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, ""))
	})
}

func (f twoFamilies) adapterFailsAlone(t *testing.T) {
	secrets := f.cluster.tenant.kube.CoreV1().Secrets(metav1.NamespaceDefault)
	_, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: keyvalue.OutageSecret}}, metav1.CreateOptions{})
	check(t, err)
	f.awaitServiceCondition(t, "cache", v1alpha1.ConditionReady, metav1.ConditionFalse, string(protocol.ReasonReadFailed))
	f.cluster.awaitCondition(t, v1alpha1.ConditionFamilyAdmissionReady, metav1.ConditionFalse, "")
	f.postgreSQLWorks(t)

	check(t, secrets.Delete(t.Context(), keyvalue.OutageSecret, metav1.DeleteOptions{}))
	f.awaitServiceCondition(t, "cache", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

func (f twoFamilies) bundleFailsAlone(t *testing.T) {
	_, err := f.env.hub.ServiceFamilyBundles().Patch(t.Context(), keyvalue.Name, types.MergePatchType, []byte(`{"spec":{"minAdapterVersion":2}}`), metav1.PatchOptions{})
	check(t, err)
	f.awaitServiceCondition(t, "cache", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDataPlaneDegraded)
	f.postgreSQLWorks(t)
	f.readyService(t, "later", "db")
}
