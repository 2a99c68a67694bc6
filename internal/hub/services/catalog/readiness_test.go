package catalog

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const minimalImage = "ghcr.io/cloudnative-pg/postgresql:18.1-minimal-trixie"

func shipped(t *testing.T) Entries {
	return Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: apitest.Bundle(t), Storage: Storage{Profiles: apitest.Profiles(t)}}
}

func TestAPlanThatCannotWorkSaysWhyAndTakesNoService(t *testing.T) {
	type changes = []func(*Entries)
	class := func(name string) func(*Entries) {
		return func(e *Entries) { e.Plan.Spec.Capacity.StorageClass = name }
	}
	size := func(instances int32, storage string) func(*Entries) {
		return func(e *Entries) {
			e.Plan.Spec.Topology.DefaultInstances, e.Plan.Spec.Capacity.Storage = instances, resource.MustParse(storage)
		}
	}
	override := func(class, size string) func(*Entries) {
		return func(e *Entries) {
			e.Storage.Overrides = append(e.Storage.Overrides, v1alpha1.StorageAmount{Class: class, Size: resource.MustParse(size)})
		}
	}
	minimal := func(e *Entries) { e.Plan.Spec.AllowedImages = append(e.Plan.Spec.AllowedImages, minimalImage) }

	for name, c := range map[string]struct {
		changes changes
		reason  string
		says    []string
	}{
		"the shipped plan":         {nil, "", nil},
		"an unknown storage class": {changes{class("fast")}, "StorageClassUnavailable", []string{"no provider profile has the storage class fast"}},
		"... among the choices": {changes{func(e *Entries) { e.Plan.Spec.Capacity.AllowedStorageClasses = []string{"standard", "fast"} }},
			"StorageClassUnavailable", []string{"storage class fast"}},
		"... that one plane has": {changes{class("fast"), override("fast", "1Ti")}, "", nil},
		"no profile":             {changes{func(e *Entries) { e.Storage.Profiles = nil }}, "StorageClassUnavailable", nil},
		"no budget": {changes{func(e *Entries) { e.Storage.Profiles[0].Spec.StorageClasses[0].PlaneStorageBudget = nil }},
			"StorageBudgetTooSmall", []string{"planeStorageBudget"}},
		"the whole budget":            {changes{size(2, "128Gi")}, "", nil},
		"more than the budget":        {changes{size(3, "100Gi")}, "StorageBudgetTooSmall", []string{"300Gi (3 x 100Gi)"}},
		"... but for one plane's":     {changes{size(3, "100Gi"), override("standard", "1Ti")}, "", nil},
		"a smaller one on one plane":  {changes{override("standard", "1Gi")}, "", nil},
		"an image without Barman":     {changes{minimal}, "ImageUnsuitable", []string{minimalImage}},
		"... with the backup plugin":  {changes{minimal, func(e *Entries) { e.Bundle.Spec.BackupMethod = v1alpha1.BackupMethodPlugin }}, "", nil},
		"two causes":                  {changes{class("fast"), minimal}, "StorageClassUnavailable", []string{"storage class fast", "Barman"}},
		"a rule of the family broken": {changes{func(e *Entries) { e.Plan.Annotations = nil }}, "PlanInvalid", []string{"postgresql-monitoring"}},
		"a capability that none has": {changes{func(e *Entries) { e.Plan.Spec.RequiredCapabilities = []string{"volumeExpansion", "gpu"} }},
			"CapabilityUnknown", []string{"capability gpu"}},
	} {
		e := shipped(t)
		for _, change := range c.changes {
			change(&e)
		}
		unready, refused := e.Unready(Surroundings{ConnectivityClasses: []string{v1alpha1.ConnectivityTenantNative}}), e.Usable(e.Plan.Name)
		if stalled := e.Stalled() != nil; stalled != (c.reason != "" && name != "no profile") {
			t.Errorf("%s: stalled is %t", name, stalled)
		}
		ready := unready.Condition(v1alpha1.ConditionReady, "", "")
		if ready.Reason != c.reason || slices.ContainsFunc(c.says, func(text string) bool { return !strings.Contains(ready.Message, text) }) {
			t.Errorf("%s: got %v, want %q with %q", name, unready, c.reason, c.says)
		}
		// The ledger answers a service that no budget has room for.
		rejects := c.reason != "" && c.reason != v1alpha1.ReasonStorageBudgetTooSmall
		if (refused != nil) != rejects || rejects && (refused.Reason != v1alpha1.ReasonPlanNotEntitled || refused.Message != ready.Message) {
			t.Errorf("%s: a service gets %v", name, refused)
		}
	}
}

func TestAPlanIsNotReadyWhilePlacementWouldRefuseEveryService(t *testing.T) {
	sibling := func(endpoint string, disabled bool) func(*Entries, *Surroundings) {
		return func(e *Entries, around *Surroundings) {
			other := e.Plan.DeepCopy()
			other.Name, other.Spec.Backup.ObjectStoreEndpoint, other.Spec.Disabled = "other", endpoint, disabled
			around.FamilyPlans = append(around.FamilyPlans, other)
		}
	}
	for name, c := range map[string]struct {
		change func(*Entries, *Surroundings)
		reason string
	}{
		"no class":              {func(e *Entries, _ *Surroundings) { e.Class = nil }, "ClassNotVerified"},
		"no bundle":             {func(e *Entries, _ *Surroundings) { e.Bundle = nil }, "ClassNotVerified"},
		"disabled":              {func(e *Entries, _ *Surroundings) { e.Plan.Spec.Disabled = true }, "PlanNotEntitled"},
		"an unknown family":     {func(e *Entries, _ *Surroundings) { e.Class.Spec.Family = "abacus" }, "FamilyNotQualified"},
		"an execution profile":  {func(e *Entries, _ *Surroundings) { e.Class.Spec.ExecutionProfile = "gpu" }, "SelfDataPlaneRequired"},
		"no connectivity class": {func(_ *Entries, around *Surroundings) { around.ConnectivityClasses = []string{"other"} }, "ConnectivityClassAbsent"},
		"another store":         {sibling("https://other.example.com", false), "ObjectStoreEndpointsConflict"},
		"... that is disabled":  {sibling("https://other.example.com", true), ""},
		"the same with a slash": {sibling("https://s3.example.com/", false), ""},
	} {
		e := shipped(t)
		around := Surroundings{ConnectivityClasses: []string{v1alpha1.ConnectivityTenantNative}, FamilyPlans: []*v1alpha1.ManagedServicePlan{e.Plan}}
		c.change(&e, &around)
		if got := e.Unready(around).Condition(v1alpha1.ConditionReady, "", ""); got.Reason != c.reason {
			t.Errorf("%s: got %s (%s), want %q", name, got.Reason, got.Message, c.reason)
		}
	}
}

func TestAFlawInAPlansStorageDoesNotStopTheVerificationOfBackups(t *testing.T) {
	e := shipped(t)
	e.Plan.Spec.Capacity.StorageClass = "fast"
	if refused := e.For(v1alpha1.ManagedServiceSpec{RestoreFrom: &v1alpha1.RestoreSource{Scratch: true}}).Usable(e.Plan.Name); refused != nil {
		t.Error(refused)
	}
}

func TestARestoreIsStoppedOnlyByAFlawInItsOwnImage(t *testing.T) {
	const minimal = "ghcr.io/cloudnative-pg/postgresql:18.1-minimal-trixie"
	e := Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: &v1alpha1.ServiceFamilyBundle{}}
	e.Plan.Spec.AllowedImages = append(e.Plan.Spec.AllowedImages, minimal)
	for image, stopped := range map[string]bool{e.Plan.Spec.AllowedImages[0]: false, minimal: true} {
		restored := v1alpha1.ManagedServiceSpec{RestoreFrom: &v1alpha1.RestoreSource{Image: image}}
		if refused := e.For(restored).Usable(e.Plan.Name); (refused != nil) != stopped {
			t.Errorf("%s: got %v", image, refused)
		}
	}
}

func TestAServiceIsNotPinnedToWhatHasNoEffectOnIt(t *testing.T) {
	e := shipped(t)
	pinned := e.Pinned()
	plan := &e.Plan.Spec
	plan.Disabled, plan.Meters = true, append(plan.Meters, *apitest.JSON(`"cpu"`))
	plan.Operations.Allowed = append(plan.Operations.Allowed, "UpdateParameters")
	if !e.Is(pinned) {
		t.Errorf("the service would have to adopt %+v", e.Pinned().Plan)
	}
}
