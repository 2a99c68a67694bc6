package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestServerSideApplyIsStableAndDetectsConflicts(t *testing.T) {
	t.Parallel()
	// Private, because the examples add to the catalog.
	e := privateEnv(t)
	p := e.newProject(t)
	examples, err := kube.Load(artifacts.Manifests, "examples/*.yaml")
	check(t, err)
	apply := func(manager string, more ...string) []string {
		return append([]string{"apply", "--server-side", "--field-manager=" + manager, "-n", p.name, "-f", "-"}, more...)
	}
	for _, example := range examples {
		t.Run(example.GetKind(), func(t *testing.T) {
			labelled := func(value string) kubectl {
				example.SetLabels(map[string]string{"team": value})
				manifest, err := yaml.Marshal(example)
				check(t, err)
				return e.kubectl().stdin(string(manifest))
			}
			first := labelled("one")
			first.run(t, apply("first")...)
			// A controller may write the status between two applies, but not for ever.
			eventually(t, "applying again changes nothing", func() error {
				version := apply("first", "-o", "jsonpath={.metadata.resourceVersion}")
				if before, after := first.run(t, version...), first.run(t, version...); before != after {
					return fmt.Errorf("the resource version went from %s to %s", before, after)
				}
				return nil
			})
			expectRows(t, first.run(t, "get", "-n", p.name, "-f", "-", "--show-managed-fields", "-o", "yaml"), `manager: first$`, `f:spec:$`)
			labelled("two").fails(t, `conflict with "first"`, apply("second")...)
		})
	}

	t.Run("managers share a keyed list", func(t *testing.T) {
		// kubectl 1.31 takes a document that starts with a brace for JSON.
		const profile = `!!map {apiVersion: services.kube-dc.com/v1alpha1, kind: ProviderProfile, metadata: {name: example}, spec: {storageClasses: [%s]}}`
		e.kubectl().stdin(fmt.Sprintf(profile, `{name: standard, planeStorageBudget: 1Gi}`)).fails(t, `conflict with "first"`, apply("second")...)
		classes := e.kubectl().stdin(fmt.Sprintf(profile, `{name: fast}`)).run(t, apply("second", "-o", "jsonpath={.spec.storageClasses[*].name}")...)
		expectRows(t, classes, `\bstandard\b`, `\bfast\b`)
	})

	t.Run("a huge quantity is not stored as a small one", func(t *testing.T) {
		const profile = `!!map {apiVersion: services.kube-dc.com/v1alpha1, kind: ProviderProfile, metadata: {name: example}, spec: {minWorkerCPU: 2000E}}`
		e.kubectl().stdin(profile).fails(t, `spec.minWorkerCPU: Invalid value: "2000E": is too large`, apply("second", "--force-conflicts")...)
	})
}

func TestDryRunChangesNothingAnywhere(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	before := p.readyService(t, "kept", "db")
	admin := p.kubectl(sandbox.Admin)

	rehearsed := admin.stdin(serviceManifest("rehearsed", "db"))
	rehearsed.run(t, "create", "--dry-run=server", "-f", "-")
	rehearsed.run(t, "apply", "--server-side", "--dry-run=server", "-f", "-")
	// kubectl diff exits with 1 when it finds a difference.
	if diff, _, _ := rehearsed.try(t, "diff", "-f", "-"); !strings.Contains(diff, "+  name: rehearsed") {
		t.Errorf("kubectl diff shows:\n%s", diff)
	}
	admin.run(t, "patch", "managedservice", "kept", "--dry-run=server", "--type=merge", "-p", `{"spec":{"deletionProtection":true}}`)
	admin.run(t, "delete", "managedservice", "kept", "--dry-run=server")
	admin.run(t, "delete", "servicedataplanegrant", "db", "--dry-run=server")

	// By the time a later service runs, anything stored above would have shown.
	p.readyService(t, "later", "db")
	admin.fails(t, "NotFound", "get", "managedservice", "rehearsed")
	after, err := e.hub.ManagedServices(p.name).Get(t.Context(), "kept", metav1.GetOptions{})
	check(t, err)
	if diff := cmp.Diff(before.Spec, after.Spec); diff != "" || after.DeletionTimestamp != nil {
		t.Errorf("deleted at %v; spec (-before +after):\n%s", after.DeletionTimestamp, diff)
	}
	if diff := cmp.Diff([]string{"kept", "later"}, disposedServices(t, e.clients, p.name)); diff != "" {
		t.Errorf("dispositions (-want +got):\n%s", diff)
	}
	engines, err := c.tenant.objects.In(crds.PostgresCluster, "").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	if len(engines.Items) != 2 {
		t.Errorf("the cluster runs %d databases, want 2", len(engines.Items))
	}
	want := resource.NewMilliQuantity(2*before.Status.EffectiveConfiguration.Size.CPU.MilliValue(), resource.DecimalSI)
	c.awaitPlane(t, "is Active with two reservations", func(plane *v1alpha1.ServiceDataPlane) error {
		if status := plane.Status; status.Registration.Phase != v1alpha1.RegistrationActive || status.Capacity == nil || !status.Capacity.Reserved.CPU.Equal(*want) {
			return fmt.Errorf("it is %s with capacity %+v", status.Registration.Phase, status.Capacity)
		}
		return nil
	})
}

func TestKubectlEditsParametersWithoutAWarning(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	admin := e.newProject(t).kubectl(sandbox.Admin)
	awaitOpenAPI(t, e, "/openapi/v2")
	var got string
	for _, parameters := range []string{"{postgresql: {parameters: {work_mem: 8MB, jit: true}}, other: {a: 1}}", "{postgresql: {parameters: {work_mem: 16MB}}, other: {a: 2}}"} {
		stdout, stderr, err := admin.stdin(serviceManifest("db", "absent")+"  parameters: "+parameters).try(t, "apply", "-f", "-", "-o", "jsonpath={.spec.parameters}")
		check(t, err)
		// The server's warnings start with a capital.
		if got = stdout; strings.Contains(stderr, "warning:") {
			t.Error(stderr)
		}
	}
	check(t, expectEqual(`{"other":{"a":2},"postgresql":{"parameters":{"work_mem":"16MB"}}}`, got))
}
