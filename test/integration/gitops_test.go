package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

func manifestOf(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", v1alpha1.SchemeGroupVersion, kind, name, spec)
}

// flux runs test/flux as a Project's admin.
type flux struct {
	program string
	project *project
}

func newFlux(t *testing.T, p *project) flux {
	t.Helper()
	program := filepath.Join(sandboxtest.BinDir, "test", "flux")
	if log, err := exec.CommandContext(t.Context(), "go", "build", "-C", filepath.Join(sandboxtest.RepoRoot, "test", "flux"), "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("build test/flux: %v\n%s", err, log)
	}
	return flux{program, p}
}

// syncs applies with force, waits if asked to, and expects the output to match.
func (f flux) syncs(t *testing.T, manifests string, wait bool, want string) {
	t.Helper()
	admin := f.project.kubectl(sandbox.Admin)
	cmd := exec.CommandContext(t.Context(), f.program, "-context="+admin.context, "-wait="+either(wait, patience.String(), "0"))
	cmd.Env, cmd.Stdin = admin.command(t.Context()).Env, strings.NewReader(manifests)
	output, err := cmd.CombinedOutput()
	if got := string(output) + either(err == nil, "succeeded", "failed"); !regexp.MustCompile("(?s)" + want).MatchString(got) {
		t.Fatalf("want %s, got:\n%s", want, got)
	}
}

// The subtests share one cluster, and so run in turn.
func TestGitOps(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	c := p.activeCluster(t, sandbox.DemoCluster)
	admin, argo, flux := p.kubectl(sandbox.Admin), newArgoCD(t, e), newFlux(t, p)

	service := func(more string) string {
		return manifestOf("ManagedService", "db", "classRef: {name: postgresql}, planRef: {name: "+devPlan+"}, "+more)
	}
	const small, large = "compute: {cpu: 0.5, memory: 1024Mi}, ", "compute: {cpu: 1, memory: 1024Mi}, "
	const now = "maintenance: {applyImmediately: true}, "
	binding := manifestOf("ServiceBinding", "db", "serviceRef: {name: db}, role: owner, consumer: {namespace: default}")
	grant := grantManifest(c.Name, c.Name, string(c.UID))

	set := grant + service(small+"deletionProtection: false, parameters: {owner: shop, database: shop}") + binding
	flux.syncs(t, set, true, "db created.*succeeded$")
	created := p.awaitServiceCondition(t, "db", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	const identity = "parameters: {database: shop, owner: shop}"
	live := func(t *testing.T) *v1alpha1.ManagedService {
		t.Helper()
		s, err := p.admin.hub.ManagedServices(p.name).Get(t.Context(), "db", metav1.GetOptions{})
		check(t, err)
		if s.UID != created.UID || s.DeletionTimestamp != nil {
			t.Fatalf("the service was deleted: %+v", s.ObjectMeta)
		}
		return s
	}

	t.Run("Flux finds no drift", func(t *testing.T) {
		flux.syncs(t, set, true, `^(\S+ unchanged\n){3}succeeded$`)
		for _, path := range []string{"managedservices/db", "servicebindings/db", "servicedataplanegrants/" + c.Name, "managedserviceplans/" + devPlan} {
			argo.sees(t, p, path, "Healthy")
		}
	})

	t.Run("a size edit resizes", func(t *testing.T) {
		flux.syncs(t, service(large+identity), true, "configured.*succeeded$")
		// The edit runs at once if the test happens to run in the plan's window.
		if live(t).Status.PendingMaintenance != nil {
			argo.sees(t, p, "managedservices/db", "Healthy "+v1alpha1.ReasonAwaitingMaintenanceWindow)
		}
		flux.syncs(t, service(large+now+identity), true, "configured.*succeeded$")
		check(t, expectEqual("1", live(t).Status.EffectiveConfiguration.Size.CPU.String()))
		expectRows(t, admin.run(t, "get", "msvc", "-o", "wide"), `VERSION +SIZE`, `^db .* 17\.\d+ +1x\(cpu=1,memory=1Gi,storage=10Gi\)`)
	})

	t.Run("a refused edit deletes nothing", func(t *testing.T) {
		flux.syncs(t, service(large+now+"storage: {size: 5Gi}, "+identity), true, "failed early due to stalled resources.*failed$")
		argo.sees(t, p, "managedservices/db", "Degraded")
		for manifest, want := range map[string]string{
			strings.Replace(service(large), devPlan, haPlan, 1):              "spec.planRef: Forbidden: cannot be changed",
			service("compute: {memory: 4GB}"):                                "spec.compute.memory: Invalid value",
			strings.Replace(grant, "[postgresql]", "[postgresql, kafka]", 1): "spec.families: Forbidden: cannot be changed",
		} {
			flux.syncs(t, manifest, false, want+".*failed$")
			admin.stdin(manifest).fails(t, want, "apply", "--force", "-f", "-")
		}
		flux.syncs(t, grant+service(large+now+identity), true, "ServiceDataPlaneGrant/\\S+ unchanged.*succeeded$")
		live(t)
	})

	t.Run("a rejection ends the wait", func(t *testing.T) {
		for path, manifest := range map[string]string{
			"managedservices/typo":   manifestOf("ManagedService", "typo", "classRef: {name: postgresql}, planRef: {name: absent}"),
			"serviceoperations/typo": manifestOf("ServiceOperation", "typo", "serviceRef: {name: db}, type: Resize, parameters: {cpu: 100}"),
			"servicebindings/typo":   manifestOf("ServiceBinding", "typo", "serviceRef: {name: db}, role: root, consumer: {namespace: default}"),
		} {
			flux.syncs(t, manifest, true, "failed early due to stalled resources.*failed$")
			argo.sees(t, p, path, "Degraded")
		}
	})

	backup := manifestOf("ServiceOperation", "backup", "serviceRef: {name: db}, type: Backup")
	t.Run("an approval survives a sync", func(t *testing.T) {
		flux.syncs(t, backup, true, "created.*succeeded$")
		argo.sees(t, p, "serviceoperations/backup", "Healthy")
		e.kubectl().run(t, "annotate", "-n", p.name, "sop/backup", v1alpha1.AnnotationApproved+"=true")
		// Flux takes the annotation over from kubectl, and then applies a manifest without it.
		flux.syncs(t, backup, false, "configured.*succeeded$")
		flux.syncs(t, backup, false, "unchanged.*succeeded$")
		expectRows(t, admin.run(t, "get", "sop/backup", "-o", "yaml"), v1alpha1.AnnotationApproved+`: "true"`)
	})

	t.Run("every kind can be replaced, and created from its export", func(t *testing.T) {
		all := admin.stdin(grant + service(large+now+identity) + binding + backup)
		const reserved = `jsonpath={.items[*].metadata.finalizers} {.items[*].metadata.annotations.services\.kube-dc\.com/approved}`
		eventually(t, "no write of the hub comes between the read and the replace", func() error {
			_, _, err := all.try(t, "replace", "-f", "-")
			return err
		})
		expectRows(t, all.run(t, "get", "-f", "-", "-o", reserved), v1alpha1.FinalizerRegistration+".*"+v1alpha1.FinalizerPlacement+".* true$")

		other := e.newProject(t)
		export := strings.ReplaceAll(all.run(t, "get", "-f", "-", "-o", "yaml"), "namespace: "+p.name, "namespace: "+other.name)
		copies := other.kubectl(sandbox.Admin).stdin(export).warns(t, "ignored: only operators", "create", "-f", "-", "-o", "yaml")
		if strings.Contains(copies, "finalizers:") || strings.Contains(copies, v1alpha1.AnnotationApproved) || strings.Count(copies, "\nkind: ") != 4 {
			t.Errorf("the copies are:\n%s", copies)
		}
	})

	t.Run("the manual's page works as written", func(t *testing.T) {
		script, promised := readGuide(t, "gitops.md", sandbox.GrantedProject, p.name)
		if !strings.Contains(script, "--force") || !strings.Contains(promised, "Resize") {
			t.Fatalf("the guide's commands were not found:\n%s", script)
		}
		runGuide(t, e, script, promised)
	})
}

func TestANamePrefixReachesEveryReference(t *testing.T) {
	t.Parallel()
	const placed = "planRef: {name: plan}, placement: {clusterRef: {name: cluster}}"
	resources := "apiVersion: k8s.kube-dc.com/v1alpha1\nkind: KdcCluster\nmetadata: {name: cluster}\n" +
		manifestOf("ManagedServiceClass", "class", "") +
		manifestOf("ManagedServicePlan", "plan", "classRef: {name: class}") +
		manifestOf("ServiceDataPlaneGrant", "grant", "kdcCluster: {name: cluster}") +
		manifestOf("ManagedService", "db, annotations: {"+v1alpha1.AnnotationConfirmDelete+": db}", "classRef: {name: class}, "+placed) +
		manifestOf("ServiceBinding", "binding", "serviceRef: {name: db}") +
		manifestOf("ServiceBinding", "outward", "serviceRef: {name: elsewhere}") +
		manifestOf("ServiceOperation", "restore", "serviceRef: {name: db}, restore: {target: {"+placed+"}}")
	built := kustomize(t, sharedEnv(t), "kustomize", resources, "namePrefix: staging-")
	if missed := regexp.MustCompile(`(?m): (cluster|class|plan|db|staging-elsewhere)$`).FindAllString(built, -1); len(missed) > 0 {
		t.Errorf("%q in:\n%s", missed, built)
	}
	expectRows(t, built, "confirm-delete: staging-db$")
}
