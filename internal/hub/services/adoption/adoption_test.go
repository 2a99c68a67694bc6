package adoption

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// newInput has an instance that was grown, rotated, bound, restored in place and detached, and a service that leaves its sizes out.
func newInput(t *testing.T) Input {
	now, placed, last := time.Now().Truncate(time.Second), apitest.Placement("db"), apitest.Deployment(t, "db")
	deployment.Resize(&last, v1alpha1.SizeOverrides{Storage: new(resource.MustParse("30Gi")), CPU: new(resource.MustParse("2"))})
	last.Parameters = apitest.JSON(`{"database": "shop", "postgresql": {"parameters": {"max_connections": 150}}}`)
	last.Credentials = []v1alpha1.DeployedCredential{{Role: v1alpha1.RoleOwner, Version: 3}}
	last.Bindings = []v1alpha1.DeployedBinding{{UID: "binding", Role: v1alpha1.RoleOwner, Endpoint: v1alpha1.EndpointReadWrite}}
	last.Restore, last.Replacements = &v1alpha1.RestoreSource{ArchivePath: "s3://bucket/db-db-uid", BackupID: "id"}, 1
	last.Sequence, last.Deletion = 7, &v1alpha1.DeploymentDeletion{Policy: v1alpha1.DeletionRetain}

	in := Input{
		Service: apitest.Service("db"), ProjectUID: apitest.ProjectUID, Predecessor: disposition.New(placed, v1alpha1.OutcomeRetained, "", now),
		Plane: apitest.ActivePlane(), Catalog: catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t)}, Now: now,
		Cluster: &Cluster{Recovers: true, Instruction: deployment.Instruction(last, placed, true), AcceptedSequence: 7},
	}
	in.Service.UID, in.Predecessor.Status.LastDeployment = "adopter", &last
	in.Service.Spec.Parameters = apitest.JSON(`{"database": "shop", "backup": {"enabled": true}, "postgresql": {"parameters": {"max_connections": "150"}}}`)
	return in
}

func TestAnAdoptionAsksTheRunnerForTheEngineThatItHas(t *testing.T) {
	for name, change := range map[string]func(*Input){
		"from the hub's record":       func(in *Input) { in.Cluster.Instruction = nil },
		"from the signed instruction": func(in *Input) { in.Predecessor.Status.LastDeployment = nil },
		"with an outdated record":     func(in *Input) { in.Predecessor.Status.LastDeployment = new(apitest.Deployment(t, "db")) },
		"with one whose detach took a forgotten instruction's number": func(in *Input) {
			outdated := apitest.Deployment(t, "db")
			outdated.Sequence, outdated.Deletion = 7, in.Predecessor.Status.LastDeployment.Deletion
			in.Predecessor.Status.LastDeployment = &outdated
		},
		"on a plan that has moved on": func(in *Input) {
			plan := &in.Catalog.Plan.Spec
			in.Predecessor.Status.LastDeployment, plan.Disabled, plan.AllowedImages = nil, true, []string{"example.com/postgresql:17.99"}
			plan.Capacity.Memory, plan.Capacity.Storage = resource.MustParse("3Gi"), resource.MustParse("50Gi")
		},
	} {
		in := newInput(t)
		want := *in.Cluster.Instruction
		change(&in)
		next, refused := Plan(in)
		if refused != nil {
			t.Errorf("%s: %v", name, refused)
			continue
		}
		// The service's first reconcile must not change anything either.
		if again, _ := deployment.Revise(next, in.Service.Spec, next.Catalog, deployment.Storage{Expands: true}, in.Now); again.Sequence != next.Sequence {
			t.Errorf("%s: the next revision has %+v", name, again.Configuration)
		}
		in.Predecessor.Status = disposition.Adopt(in.Predecessor.Status, v1alpha1.Successor{ServiceUID: in.Service.UID}, next, in.Now)
		got := deployment.Instruction(next, disposition.Successor(in.Predecessor, next.Configuration.Size, in.Now).Spec, true)
		want.Action, want.Sequence, want.AdoptedAt, want.Revision, want.Parameters = protocol.ActionRevision, 8, 8, got.Revision, in.Service.Spec.Parameters.Raw
		if !sameInstruction(t, want, *got) || got.Revision < 2 {
			t.Errorf("%s: got\n%+v, want\n%+v", name, *got, want)
		}
	}
}

func sameInstruction(t *testing.T, a, b protocol.Instruction) bool {
	semantic := equality.Semantic.Copy()
	apitest.Check(t, semantic.AddFunc(time.Time.Equal))
	return semantic.DeepEqual(a, b)
}

func TestAnAdoptionThatDoesNotFitSaysWhy(t *testing.T) {
	for want, change := range map[string]func(*Input){
		"names no disposition":  func(in *Input) { in.Predecessor = nil },
		"of this Project":       func(in *Input) { in.ProjectUID = "a later Project of the same name" },
		"metadata.name must be": func(in *Input) { in.Service.Name = "other" },
		"has been detached":     func(in *Input) { in.Predecessor.Status.Outcome = v1alpha1.OutcomeActive },
		"holds no instance":     func(in *Input) { in.Predecessor.Status.Resolution = &v1alpha1.Resolution{} },
		"is Active":             func(in *Input) { in.Plane.Status.Registration.Phase = v1alpha1.RegistrationRevoking },
		"has been rebuilt":      func(in *Input) { in.Plane.Status.Registration.Binding.KubeSystemUID = "another" },
		"does not serve":        func(in *Input) { in.Plane.Spec.Families = nil },
		"its runner answer":     func(in *Input) { in.Cluster = nil },
		"has been upgraded":     func(in *Input) { in.Cluster.Recovers = false },
		"the hub can verify":    func(in *Input) { in.Cluster.Instruction, in.Predecessor.Status.LastDeployment = nil, nil },
		"the most that the hub": func(in *Input) { in.Dispositions = placement.MaxDispositions },

		"spec.planRef.name must be":              func(in *Input) { in.Service.Spec.PlanRef.Name = "other" },
		"spec.placement.clusterRef.name must be": func(in *Input) { in.Service.Spec.Placement.ClusterRef = &v1alpha1.NameReference{Name: "other"} },
		"spec.topology.instances must be 1":      func(in *Input) { in.Service.Spec.Topology = &v1alpha1.Topology{Instances: new(int32(2))} },
		"spec.compute.cpu must be 2":             func(in *Input) { in.Service.Spec.Compute = &v1alpha1.Compute{CPU: new(resource.MustParse("1"))} },
		"spec.storage.size must be 30Gi":         func(in *Input) { in.Service.Spec.Storage = &v1alpha1.Storage{Size: new(resource.MustParse("10Gi"))} },
		"spec.storage.class must be":             func(in *Input) { in.Service.Spec.Storage = &v1alpha1.Storage{Class: "fast"} },
		"spec.parameters.database differs":       func(in *Input) { in.Service.Spec.Parameters = nil },
		"parameters.max_connections differs":     func(in *Input) { in.Service.Spec.Parameters = apitest.JSON(`{"database": "shop"}`) },
		"spec.connectivity.classRef.name":        func(in *Input) { in.Service.Spec.Connectivity.ClassRef.Name = "public" },
	} {
		in := newInput(t)
		change(&in)
		if _, refused := Plan(in); refused == nil || !strings.Contains(refused.Message, want) {
			t.Errorf("got %v, want %q", refused, want)
		}
	}
}

func TestAnAdoptionBeginsNoReplacementThatWasLeftUndelivered(t *testing.T) {
	in := newInput(t)
	in.Predecessor.Status.LastDeployment.Replacement = &v1alpha1.EngineReplacement{EngineUID: "engine"}
	if next, refused := Plan(in); refused != nil || !next.Replacement.Withdrawn {
		t.Errorf("got %+v, %v", next.Replacement, refused)
	}
}
