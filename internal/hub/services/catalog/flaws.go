package catalog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// This file finds what keeps a valid plan from working. It depends on other objects, which may be applied
// in any order, so the plan is stored and its status tells. Projects read these messages: they give no budget's size.

// Storage is where volumes can be put.
type Storage struct {
	Profiles []*v1alpha1.ProviderProfile
	// Overrides are the budgets that operators have set for single planes.
	Overrides []v1alpha1.StorageAmount
}

// largestBudget returns the most storage of the class that any plane may have, and whether the class is known at all.
func (s Storage) largestBudget(class string) (bytes int64, known bool) {
	for _, profile := range s.Profiles {
		for _, offered := range profile.Spec.StorageClasses {
			if offered.Name != class {
				continue
			}
			if known = true; offered.PlaneStorageBudget != nil {
				bytes = max(bytes, offered.PlaneStorageBudget.Value())
			}
		}
	}
	for _, override := range s.Overrides {
		if override.Class == class {
			bytes, known = max(bytes, override.Size.Value()), true
		}
	}
	return bytes, known
}

// flaw is one thing that an operator must correct. Its text is a clause.
type flaw struct{ reason, text string }

// Flaw says why no service could work on the plan. The plan and class must exist.
func (e Entries) Flaw() *refusal.Refusal {
	return e.describe(e.flaws())
}

// flawOrShortage also says when no plane has the budget for the plan's default size. That is no reason
// to reject a service: a smaller one may fit, and the ledger tells any other what it waits for.
func (e Entries) flawOrShortage() *refusal.Refusal {
	return e.describe(append(e.flaws(), e.shortage()...))
}

// describe gives the reason of the first flaw and the text of all.
func (e Entries) describe(flaws []flaw) *refusal.Refusal {
	if len(flaws) == 0 {
		return nil
	}
	texts := make([]string, len(flaws))
	for i, f := range flaws {
		texts[i] = f.text
	}
	return refusal.New(flaws[0].reason, "The plan %s cannot work until an operator corrects this: %s.", e.Plan.Name, strings.Join(texts, "; "))
}

func (e Entries) flaws() []flaw {
	flaws := slices.Concat(e.classFlaws(), e.imageFlaws(), e.capabilityFlaws())
	if errs := family.Named(e.Class.Spec.Family).ValidatePlan(e.Plan); len(errs) > 0 {
		flaws = append(flaws, flaw{v1alpha1.ReasonPlanInvalid, errs.ToAggregate().Error()})
	}
	return flaws
}

func (e Entries) classFlaws() (flaws []flaw) {
	// A class that a restore does not use must not keep a Project from its data. The ledger says whether the one that it uses has room.
	if e.restore != nil {
		return nil
	}
	capacity := e.Plan.Spec.Capacity
	for _, class := range sets.List(sets.New(capacity.AllowedStorageClasses...).Insert(capacity.StorageClass)) {
		if _, known := e.Storage.largestBudget(class); !known {
			flaws = append(flaws, flaw{v1alpha1.ReasonStorageClassUnavailable, "no provider profile has the storage class " + class})
		}
	}
	return flaws
}

func (e Entries) shortage() []flaw {
	capacity, instances := e.Plan.Spec.Capacity, e.Plan.Spec.Topology.DefaultInstances
	needed := int64(instances) * capacity.Storage.Value()
	if budget, known := e.Storage.largestBudget(capacity.StorageClass); !known || needed <= budget {
		return nil
	}
	return []flaw{{v1alpha1.ReasonStorageBudgetTooSmall, fmt.Sprintf("the default size needs %s (%d x %s) of the storage class %s, and no planeStorageBudget is that large",
		resource.NewQuantity(needed, resource.BinarySI), instances, capacity.Storage.String(), capacity.StorageClass)}}
}

// imageFlaws looks at every image, because an upgrade to one that cannot archive would fill the volumes. For a restore it looks only at the one that opens the backup.
func (e Entries) imageFlaws() (flaws []flaw) {
	check := family.Named(e.Class.Spec.Family).CheckImage
	if check == nil || e.Bundle == nil {
		return nil
	}
	for _, image := range e.Plan.Spec.AllowedImages {
		if err := check(image, e.Bundle.Spec.BackupMethod); err != nil && (e.restore == nil || e.restore.Image == image) {
			flaws = append(flaws, flaw{v1alpha1.ReasonImageUnsuitable, err.Error()})
		}
	}
	return flaws
}

// capabilities are all that a plane can advertise.
var capabilities = []string{
	v1alpha1.CapabilityProjectObjectStore, string(protocol.CapabilityDefaultStorageClass),
	string(protocol.CapabilityVolumeExpansion), string(protocol.CapabilityVolumeSnapshots),
}

func (e Entries) capabilityFlaws() (flaws []flaw) {
	for _, required := range e.Plan.Spec.RequiredCapabilities {
		if !slices.Contains(capabilities, required) {
			flaws = append(flaws, flaw{v1alpha1.ReasonCapabilityUnknown,
				fmt.Sprintf("it requires the capability %s, and planes advertise only %s", required, strings.Join(capabilities, ", "))})
		}
	}
	return flaws
}
