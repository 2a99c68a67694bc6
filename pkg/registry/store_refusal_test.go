package registry_test

import (
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// invitesDelete is the rule of Flux's apply library, which includes that of kubectl apply --force.
func invitesDelete(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsConflict(err) || regexp.MustCompile(`is\simmutable|immutable\sfield`).MatchString(err.Error())
}

func TestNoRefusedUpdateInvitesADelete(t *testing.T) {
	s := servertest.Start(t)
	const grantSpec = "kdcCluster: {name: db, uid: u}, families: [postgresql], disclosure: " + string(v1alpha1.DisclosureProjectCredentials)
	service, grant := newApplier(t, s, "ManagedService", "db"), newApplier(t, s, "ServiceDataPlaneGrant", "db")
	service.clientSide(t, service.manifest(""))
	outdated := grant.clientSide(t, grant.manifest(grantSpec))
	for _, a := range []applier{service, grant} {
		_, err := a.Patch(t.Context(), a.name, types.MergePatchType, []byte(`{"metadata":{"finalizers":["`+v1alpha1.FinalizerPlacement+`"]}}`), metav1.PatchOptions{})
		check(t, err)
	}
	edited := func(a applier, spec, from, to string) string { return strings.Replace(a.manifest(spec), from, to, 1) }
	exported := `{name: db, resourceVersion: "` + outdated.GetResourceVersion() + `"}`

	for _, c := range []struct {
		applier
		text, want string
	}{
		{service, edited(service, "", "small", "large"), "spec.planRef: Forbidden: cannot be changed: "},
		{service, service.manifest("compute: {memory: 4GB}"), `spec.compute.memory: Invalid value: "4GB": must be a quantity`},
		{service, service.manifest("compute: {memory: 512}"), "spec.compute.memory: Invalid value: \"512\": must be from 1Mi"},
		{service, service.manifest("deletionPolicy: is immutable field"), "spec.deletionPolicy: Unsupported value"},
		{service, service.manifest("topology: {instances: immutable field}"), "spec.topology.instances"},
		{service, service.manifest("parameters: none"), "spec.parameters: Invalid value: must be an object"},
		{service, edited(service, "", "{name: db}", "{name: db, labels: {a: b c}}"), "metadata.labels"},
		{service, edited(service, "", "{name: db}", "{name: db, uid: another}"), "metadata.uid"},
		{service, edited(service, "", "{name: db}", exported), "metadata.resourceVersion is out of date; remove it"},
		{grant, edited(grant, grantSpec, "uid: u", "uid: v"), "spec.kdcCluster: Forbidden: cannot be changed: "},
		{grant, edited(grant, grantSpec, "[postgresql]", "postgresql"), "spec.families: Invalid value: \"postgresql\": must be a list"},
		{grant, edited(grant, grantSpec, "{name: db}", exported), "metadata.resourceVersion is out of date"},
	} {
		_, byKubectl := c.tryClientSide(t, c.text)
		_, byFlux := c.Patch(t.Context(), c.name, types.ApplyPatchType, []byte(c.text),
			metav1.PatchOptions{FieldManager: "flux", Force: new(true), DryRun: []string{metav1.DryRunAll}})
		for tool, err := range map[string]error{"kubectl": byKubectl, "Flux": byFlux} {
			if err == nil || invitesDelete(err) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v (%s), want %q for:\n%s", tool, err, apierrors.ReasonForError(err), c.want, c.text)
			}
		}
	}

	_, err := service.tryClientSide(t, edited(service, "", "small", "large"))
	if cause, _ := apierrors.StatusCause(err, metav1.CauseTypeForbidden); cause.Field != "spec.planRef" {
		t.Errorf("the causes of %v do not name the field", err)
	}
	if _, err := grant.Update(t.Context(), outdated, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("an update of an outdated copy: got %v, want the Conflict on which clients retry", err)
	}
}
