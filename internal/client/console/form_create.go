package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func createForm(ctx context.Context, v *visit, f *form) error {
	offerings, err := v.Offerings(ctx)
	if err != nil {
		return err
	} else if len(offerings) == 0 {
		return &Notice{Status: http.StatusOK, Title: "No plan is on offer", Text: "A platform operator must publish a plan before you can create a database.", Link: "Go to your Projects"}
	}
	summary, err := v.Hub.ServiceProjects().Get(ctx, v.project.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	clusters, err := v.clusterOptions(ctx)
	if err != nil {
		return err
	}
	f.Title, f.Submit, f.Back, f.section, f.needs = "New database", "Create database", v.projectURL(), "databases", createServices

	basics := f.group("")
	name := basics.add(field{Kind: textField, Name: "name", Label: "Name", Required: true, Placeholder: "orders-db", Help: "Lower-case letters, digits and dashes. It cannot be changed later."})
	cluster := basics.add(field{Kind: selectField, Name: "on", Label: "Cluster", Options: clusters, Help: "The database runs in this cluster of yours, and is reached only from inside it."})
	plan := f.group("").add(field{Kind: cardsField, Name: "plan", Label: "Plan", Initial: offerings[0].Name, Options: planCards(offerings, summary.Status.Plans)})
	offering := &offerings[max(slices.IndexFunc(offerings, func(o v1alpha1.ServiceOffering) bool { return o.Name == plan.Value }), 0)]
	plan.Help = offering.Spec.ResponsibilityText
	size := addSize(f.group("Size"), offering, nil)
	parameters := addParameters(f, offering, nil)

	deletion := f.group("Deletion")
	deletion.Folded = true
	policy := deletion.add(policyField("deletion-policy", "When this database is deleted", offering.Spec.DeletionPolicies, v1alpha1.DeletionRetain))
	protect := deletion.add(protectionField(false))

	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		return v.project.Create(ctx, jobs.CreateRequest{
			Name: name.Value, Plan: plan.Value, Cluster: cluster.Value, Size: size.typed(), Parameters: parameters.changed(),
			DeletionPolicy: v1alpha1.DeletionPolicy(policy.Value), Protect: protect.Value == on,
		})
	}
	f.next = func() string { return v.projectURL("databases", name.Value) }
	return nil
}

// clusterOptions starts with the one that leaves the choice to the hub.
func (v *visit) clusterOptions(ctx context.Context) ([]option, error) {
	planes, err := v.Hub.DataPlanes(v.project.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	options := []option{{Label: "Choose for me"}}
	slices.SortFunc(planes.Items, func(a, b v1alpha1.DataPlane) int { return cmp.Compare(a.Spec.Cluster.Name, b.Spec.Cluster.Name) })
	for _, plane := range planes.Items {
		name := plane.Spec.Cluster.Name
		if jobs.TakesServices(&plane) {
			options = append(options, option{Value: name, Label: name})
		} else if !jobs.Ended(plane.Status.Phase) {
			options = append(options, option{Value: name, Label: name + " (takes no databases now)"})
		}
	}
	return options, nil
}

func planCards(offerings []v1alpha1.ServiceOffering, used []v1alpha1.PlanSlots) (cards []option) {
	for _, offering := range offerings {
		spec := offering.Spec
		backups := "Backups kept for " + count(int(spec.Backup.RetentionDays), "day")
		if spec.Backup.PITR {
			backups += ", restore to any second"
		}
		card := option{Value: offering.Name, Label: offering.Name, Text: spec.Description, Facts: []string{
			"Version " + spec.EngineVersion,
			sizeText(v1alpha1.ServiceSize{Instances: spec.Topology.DefaultInstances, CPU: spec.Capacity.CPU, Memory: spec.Capacity.Memory, Storage: spec.Capacity.Storage}),
			backups,
		}}
		if limit := spec.MaxInstancesPerProject; limit > 0 {
			var taken int32
			if i := slices.IndexFunc(used, func(s v1alpha1.PlanSlots) bool { return s.Name == offering.Name }); i >= 0 {
				taken = used[i].Used
			}
			card.Facts = append(card.Facts, fmt.Sprintf("%d of %d left in this Project", max(limit-taken, 0), limit))
		}
		cards = append(cards, card)
	}
	return cards
}

type sizeFields struct {
	instances, cpu, memory, storage *field
}

// addSize shows the plan's bounds, unless the offering is nil. An empty field keeps the running size, or if that is nil takes the plan's.
func addSize(g *group, offering *v1alpha1.ServiceOffering, running *v1alpha1.ServiceSize) sizeFields {
	instances := field{Kind: numberField, Name: "instances", Label: "Instances"}
	cpu, memory, storage := field{Kind: textField, Name: "cpu", Label: "CPU"}, field{Kind: textField, Name: "memory", Label: "Memory"}, field{Kind: textField, Name: "storage", Label: "Disk"}
	if offering != nil {
		topology, capacity := offering.Spec.Topology, offering.Spec.Capacity
		bounds := cmp.Or(capacity.ComputeBounds, &v1alpha1.ComputeBounds{MinCPU: capacity.CPU, MaxCPU: capacity.CPU, MinMemory: capacity.Memory, MaxMemory: capacity.Memory})
		instances.Help = between(strconv.Itoa(int(topology.MinInstances)), strconv.Itoa(int(topology.MaxInstances)))
		cpu.Help, memory.Help = between(bounds.MinCPU.String(), bounds.MaxCPU.String()), between(bounds.MinMemory.String(), bounds.MaxMemory.String())
		storage.Help = "Up to " + cmp.Or(capacity.MaxStorage, &capacity.Storage).String()
		running = cmp.Or(running, &v1alpha1.ServiceSize{Instances: topology.DefaultInstances, CPU: capacity.CPU, Memory: capacity.Memory, Storage: capacity.Storage})
	}
	if running != nil {
		instances.Placeholder, cpu.Placeholder, memory.Placeholder, storage.Placeholder =
			strconv.Itoa(int(running.Instances)), running.CPU.String(), running.Memory.String(), running.Storage.String()
	}
	g.Narrow = true
	return sizeFields{g.add(instances), g.add(cpu), g.add(memory), g.add(storage)}
}

func between(least, most string) string {
	if least == most {
		return "Always " + least + " on this plan"
	}
	return least + " to " + most
}

func (s sizeFields) typed() jobs.Size {
	return jobs.Size{Instances: s.instances.Value, CPU: s.cpu.Value, Memory: s.memory.Value, Storage: s.storage.Value}
}

var policyLabels = map[v1alpha1.DeletionPolicy]string{
	v1alpha1.DeletionRetain: "Keep it running (Retain)", v1alpha1.DeletionSnapshotAndDelete: "Back up, then destroy (SnapshotAndDelete)", v1alpha1.DeletionDelete: "Destroy (Delete)",
}

// policies are in the order of how much they keep.
var policies = []v1alpha1.DeletionPolicy{v1alpha1.DeletionRetain, v1alpha1.DeletionSnapshotAndDelete, v1alpha1.DeletionDelete}

// policyField starts with the preferred policy, or if that is not allowed with the allowed one that keeps most.
func policyField(name, label string, allowed []v1alpha1.DeletionPolicy, preferred v1alpha1.DeletionPolicy) field {
	f := field{Kind: cardsField, Name: name, Label: label}
	for _, policy := range policies {
		if slices.Contains(allowed, policy) {
			if f.Initial == "" || policy == preferred {
				f.Initial = string(policy)
			}
			f.Options = append(f.Options, option{Value: string(policy), Label: policyLabels[policy], Text: jobs.PolicyEffects[policy]})
		}
	}
	return f
}

// policiesOf allows every policy for a plan that is not published. The dry run then has the last word.
func policiesOf(offering *v1alpha1.ServiceOffering) []v1alpha1.DeletionPolicy {
	if offering == nil {
		return policies
	}
	return offering.Spec.DeletionPolicies
}

func protectionField(initial bool) field {
	return field{Kind: switchField, Name: "protect", Label: "Deletion protection", Initial: onIf(initial), Help: "Refuses every delete, and every restore in place, until it is turned off."}
}
