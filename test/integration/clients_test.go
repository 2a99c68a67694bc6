package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

func TestCheckedInOpenAPIDocumentIsTheServedOne(t *testing.T) {
	t.Parallel()
	k := sharedEnv(t).kubectl()
	var stored, served any
	file, err := os.ReadFile(filepath.Join(sandboxtest.RepoRoot, "artifacts", "openapi", "openapi.json"))
	check(t, err)
	check(t, json.Unmarshal(file, &stored))
	eventually(t, "the aggregator serves the document", func() error {
		document, _, err := k.try(t, "get", "--raw", "/openapi/v3/apis/"+v1alpha1.SchemeGroupVersion.String())
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(document), &served)
	})
	if diff := cmp.Diff(stored, served); diff != "" {
		t.Errorf("run 'make reference' (-checked in +served):\n%.3000s", diff)
	}
}

func TestInformerExampleFollowsAProject(t *testing.T) {
	t.Parallel()
	example := filepath.Join(sandboxtest.BinDir, "examples", "informer")
	check(t, sandboxtest.Build(example, "./examples/informer"))
	e := sharedEnv(t)
	p := e.newProject(t)
	plane := p.recordPlane(t, "db")
	e.setRecordedPhase(t, plane, v1alpha1.RegistrationBootstrapping)

	output := &transcript{}
	cmd := exec.CommandContext(t.Context(), example, "-context", sandbox.Developer.Context(p.name))
	cmd.Env = append(os.Environ(), "KUBECONFIG="+e.Kubeconfig())
	cmd.Stdout, cmd.Stderr = output, output
	check(t, cmd.Start())
	output.await(t, "offering "+devPlan+": postgresql", "cluster db: Bootstrapping")

	e.setRecordedPhase(t, plane, v1alpha1.RegistrationSuspended)
	p.createService(t, p.newService("waiting", "absent"))
	output.await(t, "cluster db: Suspended")
	output.await(t, "service waiting: Pending")
	check(t, p.admin.hub.ManagedServices(p.name).Delete(t.Context(), "waiting", metav1.DeleteOptions{}))
	output.await(t, "service waiting: gone")

	check(t, cmd.Process.Signal(os.Interrupt))
	check(t, cmd.Wait())
}

func TestEveryProgramPrintsItsVersion(t *testing.T) {
	t.Parallel()
	programs, err := os.ReadDir(filepath.Join(sandboxtest.RepoRoot, "cmd"))
	check(t, err)
	for _, program := range programs {
		output, err := exec.Command(filepath.Join(sandboxtest.BinDir, program.Name()), "--version").Output()
		if err != nil || !strings.HasSuffix(string(output), " version "+version.Version+"\n") {
			t.Errorf("%s --version: %q, %v", program.Name(), output, err)
		}
	}
}

// A run that claims one release must not quietly use the programs of another.
func TestSandboxRunsTheKubernetesReleaseAskedFor(t *testing.T) {
	t.Parallel()
	server, err := sharedEnv(t).kube.Discovery().ServerVersion()
	check(t, err)
	t.Log("Kubernetes", server.GitVersion)
	if asked := testOptions("").KubernetesVersion; asked != "" && !strings.HasPrefix(server.GitVersion+".", "v"+asked+".") {
		t.Errorf("asked for %s, got %s; is KUBEBUILDER_ASSETS set?", asked, server.GitVersion)
	}
}
