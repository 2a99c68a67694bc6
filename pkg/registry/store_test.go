package registry_test

import (
	"errors"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/apitesting/roundtrip"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/diff"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"

	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
	"github.com/servicehub/servicehub/test/apitest"
)

func randomObjects(t *testing.T) (*runtime.Scheme, serializer.CodecFactory, *randfill.Filler) {
	scheme := runtime.NewScheme()
	check(t, v1alpha1.AddToScheme(scheme))
	codecs := serializer.NewCodecFactory(scheme)
	freeForm := func(serializer.CodecFactory) []any {
		return []any{func(raw *runtime.RawExtension, _ randfill.Continue) { *raw = *apitest.JSON(`{"key":1}`) }}
	}
	return scheme, codecs, fuzzer.FuzzerFor(fuzzer.MergeFuzzerFuncs(metafuzzer.Funcs, freeForm), rand.NewSource(1), codecs)
}

func TestEveryKindSurvivesARoundTrip(t *testing.T) {
	scheme, codecs, filler := randomObjects(t)
	roundtrip.RoundTripExternalTypesWithoutProtobuf(t, scheme, codecs, filler, nil)
}

func TestUnmarshalAgreesWithTheLibrary(t *testing.T) {
	scheme, _, filler := randomObjects(t)
	for kind, goType := range scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if goType.PkgPath() != reflect.TypeFor[v1alpha1.ManagedService]().PkgPath() {
			continue
		}
		empty := func() runtime.Object { return reflect.New(goType).Interface().(runtime.Object) }
		for range 20 {
			original, got, want := empty(), empty(), empty()
			filler.Fill(original)
			data, err := utiljson.Marshal(original)
			check(t, err)
			_, err = registry.Unmarshal(data, got)
			check(t, errors.Join(err, utiljson.Unmarshal(data, want)))
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("%s (-library +ours):\n%s", kind, diff.Diff(want, got))
			}
		}
	}
}

func TestSpecAndStatusAreWrittenSeparately(t *testing.T) {
	services := servertest.Start(t).Client.ServicesV1alpha1().ManagedServices(apitest.Project)
	service := apitest.Service("db")
	service.Status.DataPlane = "forged"
	service, err := services.Create(t.Context(), service, metav1.CreateOptions{})
	check(t, err)
	if ready := service.Status.Conditions[0]; service.Status.DataPlane != "" || ready.Type != v1alpha1.ConditionReady || ready.Status != metav1.ConditionFalse {
		t.Errorf("a new service has the status %+v, want only that it is not ready", service.Status)
	}

	service.Spec.DeletionProtection, service.Status.DataPlane = true, "forged"
	service, err = services.Update(t.Context(), service, metav1.UpdateOptions{})
	check(t, err)
	if service.Generation != 2 || service.Status.DataPlane != "" {
		t.Errorf("an update gave generation %d and the plane %q", service.Generation, service.Status.DataPlane)
	}

	service.Spec.DeletionProtection, service.Labels, service.Status.DataPlane = false, map[string]string{"a": "b"}, "dp"
	service, err = services.UpdateStatus(t.Context(), service, metav1.UpdateOptions{})
	check(t, err)
	if service.Generation != 2 || !service.Spec.DeletionProtection || len(service.Labels) > 0 || service.Status.DataPlane != "dp" {
		t.Errorf("a status update gave %+v", service)
	}

	service.ResourceVersion = ""
	if _, err = services.Update(t.Context(), service, metav1.UpdateOptions{}); !apierrors.IsBadRequest(err) {
		t.Errorf("an unconditional update: got %v, want it refused", err)
	}
}

func TestBadInputIsAClientErrorThatNamesTheField(t *testing.T) {
	api := servertest.Start(t).Client.ServicesV1alpha1()
	stored, err := api.ManagedServices(apitest.Project).Create(t.Context(), apitest.Service("db"), metav1.CreateOptions{})
	check(t, err)

	const header = "apiVersion: services.kube-dc.com/v1alpha1\nkind: ManagedService\n"
	for _, c := range []struct {
		patchType   types.PatchType
		patch, want string
	}{
		{types.MergePatchType, `{"spec":{"compute":{"memory":"4GB"}}}`, `spec.compute.memory: Invalid value: "4GB": must be a quantity`},
		{types.MergePatchType, `{"spec":{"compute":{"cpu":"1e-2000000000"}}}`, "spec.compute.cpu"},
		{types.MergePatchType, `{"spec":{"compute":{"memory":"512m"}}}`, "spec.compute.memory: Invalid value: \"512m\": must be from 1Mi"},
		{types.MergePatchType, `{"spec":{"topology":{"instances":"2"}}}`, "spec.topology.instances: Invalid value: \"2\": must be a whole number"},
		{types.MergePatchType, `{"spec":{"topology":{"instances":4294967297}}}`, "spec.topology.instances"},
		{types.MergePatchType, `{"spec":{"planRef":"small"}}`, "spec.planRef: Invalid value: \"small\": must be an object"},
		{types.MergePatchType, `{"spec":{"parameters":[1]}}`, "spec.parameters: Invalid value: must be an object"},
		{types.StrategicMergePatchType, `{"spec":{"deletionProtection":"true"}}`, "spec.deletionProtection: Invalid value: \"true\": must be true or false"},
		{types.JSONPatchType, `[{"op":"add","path":"/spec/storage","value":{"size":"big"}}]`, "spec.storage.size"},
		{types.ApplyPatchType, header + "spec: {engineVersion: 17}", `spec.engineVersion: Invalid value: 17: must be a string: write it in quotes, as "17"`},
		{types.ApplyPatchType, header + "spec: {colour: blue}", ".spec.colour: field not declared in schema"},
		{types.ApplyPatchType, header + "metadata: {finalizers: [a/b, a/b]}", ".metadata.finalizers: duplicate entries"},
		{types.ApplyPatchType, header + "metadata: {creationTimestamp: today}", "metadata.creationTimestamp: Invalid value: \"today\": must be an RFC 3339 time"},
	} {
		_, err := api.ManagedServices(apitest.Project).Patch(t.Context(), "db", c.patchType, []byte(c.patch), metav1.PatchOptions{FieldManager: "test"})
		if (!apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err)) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v (%s), want a 4xx with %q", c.patch, err, apierrors.ReasonForError(err), c.want)
		}
	}

	after, err := api.ManagedServices(apitest.Project).Get(t.Context(), "db", metav1.GetOptions{})
	check(t, err)
	if after.ResourceVersion != stored.ResourceVersion {
		t.Errorf("a refused patch was stored: %+v", after)
	}
}

func TestNoUncheckedQuantityReachesADecoder(t *testing.T) {
	api := servertest.Start(t).Client.ServicesV1alpha1()
	_, err := api.ConnectivityClasses().Create(t.Context(), &v1alpha1.ConnectivityClass{ObjectMeta: metav1.ObjectMeta{Name: "c"}}, metav1.CreateOptions{})
	check(t, err)
	const (
		// Parsing this takes minutes.
		spec      = `{"compute":{"cpu":"1e-999999999"}}`
		service   = `{"apiVersion":"services.kube-dc.com/v1alpha1","kind":"ManagedService","spec":` + spec
		otherKind = "does not belong to this resource"
	)
	for _, c := range []struct{ verb, path, mediaType, body, want string }{
		{"POST", "namespaces/acme/managedservices", "json", service, "unexpected EOF"},
		{"POST", "namespaces/acme/managedservices", "json", service + `,}`, "invalid character"},
		{"POST", "connectivityclasses", "json", service + `}`, otherKind},
		{"POST", "connectivityclasses", "yaml", "kind: ManagedService\nspec: " + spec, otherKind},
		{"PUT", "connectivityclasses/c", "json", `{"KIND":"ManagedService","spec":` + spec + `}`, otherKind},
		{"PATCH", "connectivityclasses/c", "merge-patch+json", service + `}`, otherKind},
		{"PATCH", "connectivityclasses/c", "json-patch+json", `[{"op":"add","path":"/kind","value":"ManagedService"},{"op":"add","path":"/spec","value":` + spec + `}]`, otherKind},
		{"PATCH", "connectivityclasses/c", "apply-patch+yaml", service + `}`, "ManagedService"},
	} {
		for _, validation := range []string{metav1.FieldValidationIgnore, metav1.FieldValidationStrict} {
			err := api.RESTClient().Verb(c.verb).Suffix(c.path).SetHeader("Content-Type", "application/"+c.mediaType).Body([]byte(c.body)).
				Param("fieldValidation", validation).Param("fieldManager", "test").Timeout(30 * time.Second).Do(t.Context()).Error()
			if !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("%s %s %s: got %v, want a refusal with %q", c.verb, c.path, c.body, err, c.want)
			}
		}
	}
}

func TestAStatusUpdateIsTrackedOnlyUnderAFieldManager(t *testing.T) {
	services := servertest.Start(t).Client.ServicesV1alpha1().ManagedServices(apitest.Project)
	created, err := services.Create(t.Context(), apitest.Service("db"), metav1.CreateOptions{FieldManager: "user"})
	check(t, err)
	created.Status.Phase = v1alpha1.ServiceRejected
	untracked, err := services.UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
	check(t, err)
	if len(untracked.ManagedFields) != 1 || !reflect.DeepEqual(untracked.ManagedFields, created.ManagedFields) || untracked.Status.Phase != v1alpha1.ServiceRejected {
		t.Errorf("the service is %s, and has %v in place of %v", untracked.Status.Phase, untracked.ManagedFields, created.ManagedFields)
	}
	untracked.Status.Phase = v1alpha1.ServicePending
	tracked, err := services.UpdateStatus(t.Context(), untracked, metav1.UpdateOptions{FieldManager: "operator"})
	check(t, err)
	if len(tracked.ManagedFields) != 2 {
		t.Errorf("got %v, want both managers", tracked.ManagedFields)
	}
}

func TestAPlaneTracksItsFieldsFromTheFirstApplyOn(t *testing.T) {
	s := servertest.Start(t)
	addPlane(t, s, "a", "c1")
	planes := s.Client.ServicesV1alpha1().ServiceDataPlanes()
	apply := func(name, manager, body string) (*v1alpha1.ServiceDataPlane, error) {
		manifest := "{apiVersion: services.kube-dc.com/v1alpha1, kind: ServiceDataPlane, " + body + "}"
		return planes.Patch(t.Context(), name, types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: manager})
	}

	plane, err := planes.Get(t.Context(), "dp-c1", metav1.GetOptions{})
	check(t, err)
	plane.Status.RunnerVersion = "1.0.0"
	plane, err = planes.UpdateStatus(t.Context(), plane, metav1.UpdateOptions{})
	check(t, err)
	if len(plane.ManagedFields) > 0 {
		t.Errorf("a plane that nobody applied to has %v", plane.ManagedFields)
	}
	if _, err := apply("dp-c1", "first", "metadata: {labels: {secret: other}}"); !apierrors.IsConflict(err) {
		t.Errorf("applying over a field that was set before: got %v, want a conflict", err)
	}

	_, err = apply("dp-c1", "first", "metadata: {labels: {team: a}}")
	check(t, err)
	_, err = apply("dp-c2", "first", "metadata: {name: dp-c2, labels: {team: a}}, spec: {source: {namespace: a, name: c2, uid: c2}}")
	check(t, err)
	for _, name := range []string{"dp-c1", "dp-c2"} {
		if _, err := apply(name, "second", "metadata: {labels: {team: b}}"); !apierrors.IsConflict(err) || !strings.Contains(err.Error(), `"first"`) {
			t.Errorf("%s: got %v, want a conflict with the first manager", name, err)
		}
	}
}
