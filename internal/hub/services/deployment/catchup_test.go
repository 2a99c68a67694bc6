package deployment

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func signed(spec Spec) protocol.Instruction {
	return *Instruction(spec, apitest.Placement("db"), true)
}

func ended(spec Spec, policy v1alpha1.DeletionPolicy) Spec {
	spec.Sequence++
	spec.Deletion = &v1alpha1.DeploymentDeletion{Policy: policy, Cause: "ServiceDeleted"}
	return spec
}

func TestCatchingUpPassesWhatWasForgottenAndNeverRenewsADestruction(t *testing.T) {
	first, _ := firstRevision(t)
	grown := resized(first, v1alpha1.SizeOverrides{Storage: new(resource.MustParse("20Gi"))})
	for name, c := range map[string]struct {
		hub, cluster Spec
		sequence     int64
		action       protocol.Action
	}{
		"nothing forgotten":                      {first, first, 1, protocol.ActionRevision},
		"an old instruction put back":            {grown, first, 2, protocol.ActionRevision},
		"a grant that the hub knows":             {ended(first, destroy), ended(first, destroy), 2, protocol.ActionDelete},
		"a forgotten revision":                   {first, grown, 3, protocol.ActionRevision},
		"a forgotten detach":                     {first, ended(first, retain), 3, protocol.ActionDetach},
		"a forgotten grant":                      {first, ended(grown, destroy), 4, protocol.ActionDetach},
		"a grant that was taken back":            {ended(first, destroy), ended(ended(first, destroy), retain), 4, protocol.ActionDetach},
		"a detach with a forgotten one's number": {ended(first, retain), grown, 3, protocol.ActionDetach},
	} {
		held := signed(c.cluster)
		next := CatchUp(c.hub, held, 1, monday)
		if got := signed(next); got.Sequence != c.sequence || got.Action != c.action || got.Size.Storage.Cmp(held.Size.Storage) < 0 {
			t.Errorf("%s: got %s number %d with %s, want %s number %d", name, got.Action, got.Sequence, &got.Size.Storage, c.action, c.sequence)
		}
		if again := CatchUp(next, held, 1, monday); !equality.Semantic.DeepEqual(again, next) {
			t.Errorf("%s: a second catching up gives %+v", name, again)
		}
	}
}

func TestTheServicesSpecDoesNotUndoForgottenOperations(t *testing.T) {
	first, service := firstRevision(t)
	lost := resized(first, v1alpha1.SizeOverrides{Storage: new(resource.MustParse("20Gi"))})
	lost = resized(lost, v1alpha1.SizeOverrides{CPU: new(resource.MustParse("2"))})
	lost = withNextPassword(lost)

	caughtUp := CatchUp(first, signed(lost), 1, monday)
	revised, refused := Revise(caughtUp, service.Spec, caughtUp.Catalog, Storage{}, monday)
	if refused != nil || revised.Sequence != caughtUp.Sequence || !equality.Semantic.DeepEqual(revised.Configuration, lost.Configuration) {
		t.Errorf("got %+v, %v; want %+v", revised.Configuration, refused, lost.Configuration)
	}
	rotated := withNextPassword(revised)
	if version := Credential(rotated, v1alpha1.RoleOwner).Version; version != 3 {
		t.Errorf("the next rotation asks for version %d, want 3", version)
	}
}

func TestAnEditedBindingKeepsTheSecretThatTheClusterHolds(t *testing.T) {
	restored, _ := firstRevision(t)
	unchanged := v1alpha1.DeployedBinding{UID: "1", Role: v1alpha1.RoleOwner, Endpoint: v1alpha1.EndpointReadOnly, Secret: v1alpha1.SecretReference{Namespace: "shop", Name: "a"}}
	before := v1alpha1.DeployedBinding{UID: "2", Role: v1alpha1.RoleOwner, Endpoint: v1alpha1.EndpointReadWrite, Secret: v1alpha1.SecretReference{Namespace: "shop", Name: "b"}}
	renamed := before
	renamed.Secret.Name = "c"
	restored.Bindings = []v1alpha1.DeployedBinding{unchanged, before}
	cluster := restored
	cluster.Bindings, cluster.Sequence = []v1alpha1.DeployedBinding{unchanged, renamed}, 2

	next := CatchUp(restored, signed(cluster), 1, monday)
	if !slices.Equal(signed(next).Bindings, signed(cluster).Bindings) || !slices.Equal(next.ForgottenBindings, []v1alpha1.DeployedBinding{renamed}) {
		t.Errorf("got %+v, and as forgotten %+v", next.Bindings, next.ForgottenBindings)
	}
}

func resized(spec Spec, asked v1alpha1.SizeOverrides) Spec {
	next := *spec.DeepCopy()
	Resize(&next, asked)
	return Numbered(spec, next)
}

func withNextPassword(spec Spec) Spec {
	next := *spec.DeepCopy()
	SetCredential(&next, v1alpha1.DeployedCredential{Role: v1alpha1.RoleOwner, Version: Credential(spec, v1alpha1.RoleOwner).Version + 1})
	return Numbered(spec, next)
}
