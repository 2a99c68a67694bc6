package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// kustomize builds the resources with a component of artifacts, and the further lines of a kustomization.
func kustomize(t *testing.T, e *env, component, resources, lines string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "component"), os.DirFS(filepath.Join(sandboxtest.RepoRoot, "artifacts", component))))
	check(t, os.WriteFile(filepath.Join(dir, "resources.yaml"), []byte(resources), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [resources.yaml]\ncomponents: [component]\n"+lines), 0o600))
	return e.kubectl().run(t, "kustomize", dir)
}

// argoCD is the data of Argo CD's ConfigMap, with the shipped component.
type argoCD map[string]string

func newArgoCD(t *testing.T, e *env) argoCD {
	t.Helper()
	var config corev1.ConfigMap
	check(t, yaml.Unmarshal([]byte(kustomize(t, e, "argocd", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}", "namespace: argocd")), &config))
	check(t, expectEqual("argocd-cm", config.Name))
	return config.Data
}

// health runs an object's health check as Argo CD does: in gopher-lua, without the string library.
func (a argoCD) health(t *testing.T, manifest string) string {
	t.Helper()
	var object map[string]any
	check(t, yaml.Unmarshal([]byte(manifest), &object))
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object))
	check(t, state.DoString(a[fmt.Sprintf("resource.customizations.health.%s_%s", v1alpha1.GroupName, object["kind"])]))
	return fmt.Sprint(state.GetField(state.Get(-1), "status"), " ", state.GetField(state.Get(-1), "message"))
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			table.RawSetString(key, toLua(state, member))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

// sees waits until the health of a live object starts with want.
func (a argoCD) sees(t *testing.T, p *project, path, want string) {
	t.Helper()
	eventually(t, "Argo CD sees "+path+" as "+want, func() error {
		resource, name, _ := strings.Cut(path, "/")
		live, err := p.env.hub.RESTClient().Get().NamespaceIfScoped(p.name, resource != "managedserviceplans").Resource(resource).Name(name).DoRaw(t.Context())
		if err != nil {
			return err
		}
		if got := a.health(t, string(live)); !strings.HasPrefix(got, want) {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

// These states are brief or costly to bring about. TestGitOps checks the others on live objects.
func TestArgoCDNeverCallsAnUnfinishedOrDegradedObjectHealthy(t *testing.T) {
	t.Parallel()
	argo := newArgoCD(t, sharedEnv(t))
	for _, c := range []struct {
		kind       string
		seen       int64
		phase      v1alpha1.ServicePhase
		conditions string
		want       string
	}{
		{"ManagedServicePlan", 0, "", "", "Progressing"},
		{"ManagedServicePlan", 2, "", "Ready=False", "Degraded Ready"},
		{"ManagedService", 1, v1alpha1.ServiceReady, "Ready=True", "Progressing"},
		{"ManagedService", 1, v1alpha1.ServiceRejected, "Ready=False Stalled=True", "Progressing"},
		{"ManagedService", 2, v1alpha1.ServiceProvisioning, "Ready=False", "Progressing Ready"},
		{"ManagedService", 2, v1alpha1.ServiceReady, "Ready=True Reconciling=True", "Progressing Reconciling"},
		{"ManagedService", 2, v1alpha1.ServiceDegraded, "Ready=False Reconciling=True", "Degraded Ready"},
		{"ManagedService", 2, v1alpha1.ServiceRetained, "Ready=False", "Degraded Ready"},
		{"ManagedService", 2, v1alpha1.ServiceHibernated, "Ready=False", "Suspended Ready"},
		{"ServiceOperation", 2, v1alpha1.ServicePhase(v1alpha1.OperationAwaitingApproval), "Ready=False", "Suspended Ready"},
		{"ServiceDataPlaneGrant", 2, v1alpha1.ServicePhase(v1alpha1.GrantConsumed), "Ready=False", "Degraded Ready"},
	} {
		service := v1alpha1.ManagedService{
			TypeMeta: metav1.TypeMeta{Kind: c.kind}, ObjectMeta: metav1.ObjectMeta{Generation: 2},
			Status: v1alpha1.ManagedServiceStatus{ObservedGeneration: c.seen, Phase: c.phase},
		}
		for condition := range strings.FieldsSeq(c.conditions) {
			name, status, _ := strings.Cut(condition, "=")
			service.Status.Conditions = append(service.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionStatus(status), Reason: name})
		}
		manifest, err := json.Marshal(service)
		check(t, err)
		if got := argo.health(t, string(manifest)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
