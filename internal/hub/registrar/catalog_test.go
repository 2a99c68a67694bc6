package registrar

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestProfileFollowsTheProviderLabelTheSelectorAndThePin(t *testing.T) {
	profile := func(name, provider, tier string) *v1alpha1.ProviderProfile {
		p := &v1alpha1.ProviderProfile{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ProviderProfileSpec{Provider: provider}}
		if tier != "" {
			p.Spec.ProjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": tier}}
		}
		return p
	}
	profiles := []*v1alpha1.ProviderProfile{
		profile("another-metal", "metal", ""), profile("metal", "metal", ""), profile("metal-gold", "metal", "gold"), profile("cloud", "cloud", "gold"),
	}
	for name, c := range map[string]struct{ provider, tier, pinned, want string }{
		"named after the provider":          {provider: "metal", want: "metal"},
		"made for the Project":              {provider: "metal", tier: "gold", want: "metal-gold"},
		"closed to the Project":             {provider: "cloud"},
		"a profile's name is no provider":   {provider: "another-metal"},
		"no label":                          {},
		"relabelled after the pin":          {provider: "cloud", tier: "gold", pinned: "metal", want: "metal"},
		"pinned, then closed to it":         {provider: "metal", pinned: "metal-gold"},
		"pinned, then deleted, not swapped": {provider: "metal", pinned: "gone"},
	} {
		source := kubedc.Source{Chain: kubedc.Chain{Provider: c.provider}}
		source.Project = kubedc.Seen[kubedc.Project]{Presence: observed.Present, Value: kubedc.Project{Labels: map[string]string{"tier": c.tier}}}
		got := ""
		if chosen := chooseProfile(profiles, lifecycle.Record{Registration: v1alpha1.Registration{ProviderProfile: c.pinned}}, source); chosen != nil {
			got = chosen.Name
		}
		if got != c.want {
			t.Errorf("%s: chose %q, want %q", name, got, c.want)
		}
	}
}

func TestObjectStoresComeFromTheEnabledPlansOfThePlanesFamilies(t *testing.T) {
	class := func(name, family string) *v1alpha1.ManagedServiceClass {
		return &v1alpha1.ManagedServiceClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ManagedServiceClassSpec{Family: family}}
	}
	plan := func(class, endpoint string, disabled bool) *v1alpha1.ManagedServicePlan {
		return &v1alpha1.ManagedServicePlan{Spec: v1alpha1.ManagedServicePlanSpec{
			ClassRef: v1alpha1.NameReference{Name: class}, Disabled: disabled, Backup: v1alpha1.PlanBackup{ObjectStoreEndpoint: endpoint},
		}}
	}
	classes := []*v1alpha1.ManagedServiceClass{class("pg", "postgresql"), class("cache", "valkey")}
	plans := []*v1alpha1.ManagedServicePlan{
		plan("pg", "https://a.example", false), plan("pg", "https://a.example/", false), plan("pg", "https://old.example", true),
		plan("cache", "https://b.example", false), plan("missing", "https://c.example", false),
	}
	if diff := cmp.Diff([]string{"https://a.example"}, objectStores(plans, classes, []string{"postgresql"})); diff != "" {
		t.Errorf("one family (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{"https://a.example", "https://b.example"}, objectStores(plans, classes, []string{"postgresql", "valkey"})); diff != "" {
		t.Errorf("two families (-want +got):\n%s", diff)
	}
}
