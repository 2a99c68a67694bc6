package deployment

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const (
	retain   = v1alpha1.DeletionRetain
	snapshot = v1alpha1.DeletionSnapshotAndDelete
	destroy  = v1alpha1.DeletionDelete
)

// monday lies outside the plan's maintenance window.
var monday = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

func firstRevision(t *testing.T) (Spec, *v1alpha1.ManagedService) {
	service := apitest.Service("db")
	service.Spec.Parameters = apitest.JSON(`{"database":"orders","owner":"app"}`)
	pinned := catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t)}.Pinned()
	spec, refused := Revise(Unrevised(apitest.Placement("db")), service.Spec, pinned, Storage{Bucket: "bucket"}, monday)
	if refused != nil || spec.Revision != 1 || spec.Sequence != 1 {
		t.Fatalf("got revision %d, sequence %d, %v", spec.Revision, spec.Sequence, refused)
	}
	return spec, service
}

func reasonOf(refused *refusal.Refusal) string {
	if refused == nil {
		return ""
	}
	return refused.Reason
}

func TestOnlyARealAndAllowedEditMakesARevision(t *testing.T) {
	for parameters, want := range map[string]struct {
		revision int64
		reason   string
	}{
		`{ "owner": "app", "database": "orders" }`:                         {1, ""},
		`{"database":"orders","owner":"app","backup":{"retentionDays":9}}`: {2, ""},
		`{"database":"other","owner":"app","backup":{"retentionDays":9}}`:  {1, v1alpha1.ReasonParameterMutationRejected},
		`{"database":"orders"}`:                                            {1, v1alpha1.ReasonParameterMutationRejected},
		`{"database":"orders","owner":"app","colour":"blue"}`:              {1, v1alpha1.ReasonParameterSchemaRejected},
	} {
		current, service := firstRevision(t)
		service.Spec.Parameters = apitest.JSON(parameters)
		next, refused := Revise(current, service.Spec, current.Catalog, Storage{}, monday)
		if next.Revision != want.revision || reasonOf(refused) != want.reason || next.Bucket != "bucket" {
			t.Errorf("%s: got revision %d in bucket %q, %v; want %+v", parameters, next.Revision, next.Bucket, refused, want)
		}
	}
}

func TestAdoptionNeverShrinksOrMovesAVolumeNorChangesTheMajorVersion(t *testing.T) {
	current, service := firstRevision(t)
	pinned := *current.Catalog.DeepCopy()
	pinned.Plan.Capacity.CPU, pinned.Plan.Capacity.Storage = resource.MustParse("2"), resource.MustParse("5Gi")
	pinned.Plan.Capacity.StorageClass = "fast"
	pinned.Plan.AllowedImages = append([]string{"example.com/postgresql:17.9"}, pinned.Plan.AllowedImages...)

	next, refused := Revise(current, service.Spec, pinned, Storage{Expands: true}, monday)
	if refused != nil || !equality.Semantic.DeepEqual(next.Configuration.Size, apitest.Size(1, "2", "2Gi", "10Gi")) || next.Configuration.Image != current.Configuration.Image {
		t.Errorf("got %+v, %v", next.Configuration, refused)
	}

	pinned.Plan.EngineVersion, pinned.Plan.AllowedImages = "18", []string{"example.com/postgresql:18.1"}
	if next, refused = Revise(current, service.Spec, pinned, Storage{Expands: true}, monday); refused == nil || next.Revision != 1 {
		t.Errorf("another major version gave revision %d, %v", next.Revision, refused)
	}
}

func TestOnlyAConfirmedRequestOnAnActivePlaneDestroys(t *testing.T) {
	granted := func(spec *Spec, _ *EndInputs) {
		spec.Deletion, spec.Sequence = &v1alpha1.DeploymentDeletion{Policy: destroy}, 2
	}
	type change = func(*Spec, *EndInputs)
	retiring := func(_ *Spec, c *EndInputs) { c.Retiring, c.PlaneActive = true, false }
	for name, c := range map[string]struct {
		policy  v1alpha1.DeletionPolicy
		changes []change
		want    v1alpha1.DeletionPolicy
		held    string
	}{
		"Retain":                    {retain, nil, retain, ""},
		"SnapshotAndDelete":         {snapshot, nil, snapshot, ""},
		"a confirmed Delete":        {destroy, nil, destroy, ""},
		"a service that lives on":   {destroy, []change{func(_ *Spec, c *EndInputs) { c.Service.DeletionTimestamp = nil }}, "", ""},
		"another name's confirming": {destroy, []change{func(_ *Spec, c *EndInputs) { c.Service.Name = "other" }}, "", v1alpha1.ReasonDeletionConfirmationNeeded},
		"a policy not on offer":     {destroy, []change{func(s *Spec, _ *EndInputs) { s.Catalog.Plan.AllowedDeletionPolicies = nil }}, "", v1alpha1.ReasonDeletionBlocked},
		"an unrecorded final backup in a deleted Project": {snapshot, []change{func(s *Spec, c *EndInputs) {
			s.Deletion, s.Sequence, c.Delivered, c.ProjectTerminating = &v1alpha1.DeploymentDeletion{Policy: snapshot}, 2, 2, true
		}}, retain, ""},
		"a revoking plane":       {snapshot, []change{func(_ *Spec, c *EndInputs) { c.PlaneActive = false }}, "", v1alpha1.ReasonDeletionBlocked},
		"Retain on such a plane": {retain, []change{func(_ *Spec, c *EndInputs) { c.PlaneActive = false }}, retain, ""},
		"an unreachable cluster": {destroy, []change{func(_ *Spec, c *EndInputs) { c.Watched = false }}, "", v1alpha1.ReasonDeletionBlocked},
		"no backup admission":    {snapshot, []change{func(_ *Spec, c *EndInputs) { c.NoBackupAdmission = true }}, "", v1alpha1.ReasonDeletionBlocked},
		"Retain without it":      {retain, []change{func(_ *Spec, c *EndInputs) { c.NoBackupAdmission = true }}, retain, ""},
		"a retiring plane":       {destroy, []change{retiring}, retain, ""},
		"a terminating Project":  {destroy, []change{func(_ *Spec, c *EndInputs) { c.ProjectTerminating = true }}, retain, ""},
		"a vanished service":     {destroy, []change{func(_ *Spec, c *EndInputs) { c.Service = nil }}, retain, ""},
		"a grant taken back":     {retain, []change{granted}, retain, ""},
		"an undeliverable grant": {destroy, []change{granted, retiring}, retain, ""},
		"a delivered grant":      {destroy, []change{granted, retiring, func(_ *Spec, c *EndInputs) { c.Delivered = 2 }}, destroy, ""},
		"a detach is final": {destroy, []change{func(s *Spec, _ *EndInputs) {
			s.Deletion = &v1alpha1.DeploymentDeletion{Policy: retain}
		}}, retain, ""},
	} {
		current, service := firstRevision(t)
		service.DeletionTimestamp, service.Spec.DeletionPolicy = new(metav1.NewTime(monday)), c.policy
		service.Annotations = map[string]string{v1alpha1.AnnotationConfirmDelete: "db"}
		inputs := EndInputs{Service: service, PlaneActive: true, Watched: true}
		for _, apply := range c.changes {
			apply(&current, &inputs)
		}

		next, held := End(current, inputs, monday)
		var got v1alpha1.DeletionPolicy
		if next.Deletion != nil {
			got = next.Deletion.Policy
		}
		if got != c.want || reasonOf(held) != c.held || (next.Sequence > current.Sequence) != (next.Deletion != current.Deletion) {
			t.Errorf("%s: got %q at sequence %d, %v; want %q, %q", name, got, next.Sequence, held, c.want, c.held)
		}
	}
}

func TestOutsideAnActiveRegistrationTheHubOnlyFences(t *testing.T) {
	for policy, want := range map[v1alpha1.DeletionPolicy]protocol.Action{
		"": protocol.ActionRevision, retain: protocol.ActionDetach, snapshot: protocol.ActionDelete, destroy: protocol.ActionDelete,
	} {
		spec, _ := firstRevision(t)
		if policy != "" {
			spec.Deletion = &v1alpha1.DeploymentDeletion{Policy: policy}
		}
		placement := apitest.Placement("db")
		if got := Instruction(spec, placement, true); got.Action != want || got.FinalBackup != (policy == snapshot) {
			t.Errorf("%q on an Active plane: got %+v, want %s", policy, got, want)
		}
		if got := Instruction(spec, placement, false); (got != nil) != (policy == retain) {
			t.Errorf("%q on another: got %+v", policy, got)
		}
	}
}
