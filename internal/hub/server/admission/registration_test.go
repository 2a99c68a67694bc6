package admission

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

type plane = *v1alpha1.ServiceDataPlane

func TestOnlyOperatorsPauseAPlaneOrOverrideItsBudget(t *testing.T) {
	for name, change := range map[string]func(plane){
		"pause":    func(p plane) { p.Spec.Lifecycle = v1alpha1.LifecyclePaused },
		"override": func(p plane) { p.Spec.StorageBudgetOverrides = p.Spec.StorageBudgets },
	} {
		before := apitest.ActivePlane()
		after := edited(before, change)
		for who, info := range users {
			for _, r := range []request{{"servicedataplanes", after, before}, {"servicedataplanes", before, after}} {
				if err := r.by(t.Context(), newPlugin(nil), info); (err == nil) != (who == "operator") {
					t.Errorf("%s, as the %s: got %v", name, who, err)
				}
			}
		}
	}
}

func TestAnEditThatTheRegistrarWouldUndoIsRefusedWithWhereToMakeIt(t *testing.T) {
	for where, change := range map[string]func(plane){
		"spec.storageBudgetOverrides": func(p plane) { p.Spec.StorageBudgets[0].Size = resource.MustParse("1Ti") },
		v1alpha1.AnnotationFamilies:   func(p plane) { p.Spec.Families = nil },
		"infrastructure-provider":     func(p plane) { p.Spec.ProviderProfileRef = &v1alpha1.NameReference{Name: "other"} },
	} {
		registered := apitest.ActivePlane()
		err := request{"servicedataplanes", edited(registered, change), registered}.by(t.Context(), newPlugin(nil), users["operator"])
		if err == nil || !strings.Contains(err.Error(), where) {
			t.Errorf("got %v, want a refusal that names %s", err, where)
		}
		handMade := edited(registered, func(p plane) { p.Finalizers = nil })
		if err := (request{"servicedataplanes", edited(handMade, change), handMade}).by(t.Context(), newPlugin(nil), users["operator"]); err != nil {
			t.Errorf("a plane that the registrar leaves alone: %v", err)
		}
	}
}
