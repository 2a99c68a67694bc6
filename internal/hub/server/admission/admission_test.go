package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// Every user here has passed RBAC.
var users = map[string]user.Info{
	"hub":      identity.Hub(),
	"operator": &user.DefaultInfo{Name: "operator", Groups: []string{"operators"}},
	"tenant":   &user.DefaultInfo{Name: "tenant"},
	"impostor": &user.DefaultInfo{Name: identity.Name, Groups: identity.Hub().GetGroups()},
}

type namespaces map[string]kubedc.Project

func (n namespaces) Lookup(_ context.Context, name string) (kubedc.Project, error) {
	return n[name], nil
}

func newPlugin(stored map[ObjectKey]int) *Plugin {
	project := map[string]string{kubedc.LabelProject: ""}
	return New(Config{
		OperatorGroups: []string{"operators"},
		Namespaces: namespaces{
			apitest.Project: {UID: "1", Labels: project}, "ending": {UID: "2", Labels: project, DeletedAt: &time.Time{}}, "plain": {UID: "3"},
		},
		Stored: func(context.Context, string, []string) (map[ObjectKey]int, error) {
			sizes := map[ObjectKey]int{}
			maps.Copy(sizes, stored)
			return sizes, nil
		},
	})
}

// request is a create without old, and a delete without obj.
type request struct {
	resource string
	obj, old runtime.Object
}

func (r request) by(ctx context.Context, p *Plugin, who user.Info) error {
	return p.Validate(ctx, r.attributes(who, nil), nil)
}

func (r request) attributes(who user.Info, options runtime.Object) admission.Attributes {
	operation, subject := admission.Update, r.obj
	if r.old == nil {
		operation = admission.Create
	} else if r.obj == nil {
		operation, subject = admission.Delete, r.old
	}
	resource, subresource, _ := strings.Cut(r.resource, "/")
	meta := subject.(metav1.Object)
	return admission.NewAttributesRecord(r.obj, r.old, schema.GroupVersionKind{}, meta.GetNamespace(), meta.GetName(),
		v1alpha1.SchemeGroupVersion.WithResource(resource), subresource, operation, options, false, who)
}

func edited[T interface{ DeepCopy() T }](obj T, change func(T)) T {
	obj = obj.DeepCopy()
	change(obj)
	return obj
}

func TestWhoMayWriteWhat(t *testing.T) {
	type p = *v1alpha1.ServiceDataPlane
	type d = *v1alpha1.ServiceDisposition
	type s = *v1alpha1.ManagedService
	plane, record := apitest.ActivePlane(), &v1alpha1.ServiceDisposition{Spec: apitest.Placement("db")}
	resolved := edited(record, func(d d) { d.Status.Resolution = &v1alpha1.Resolution{} })
	service := apitest.Service("db")
	placed := edited(service, func(s s) { s.Finalizers = []string{v1alpha1.FinalizerPlacement} })
	protected := edited(service, func(s s) { s.Spec.DeletionProtection = true })
	adopting := edited(service, func(s s) { s.Annotations = map[string]string{v1alpha1.AnnotationAdoptCatalog: "true"} })
	const everyone = "hub operator tenant impostor"

	for name, c := range map[string]struct {
		request request
		allowed string
	}{
		"create a plane":           {request{"servicedataplanes", plane, nil}, "hub operator"},
		"delete a plane":           {request{"servicedataplanes", nil, plane}, "hub operator"},
		"edit a plane's spec":      {request{"servicedataplanes", edited(plane, func(p p) { p.Spec.Families = nil }), plane}, "hub"},
		"label a plane":            {request{"servicedataplanes", edited(plane, func(p p) { p.Labels = map[string]string{"a": "b"} }), plane}, everyone},
		"declare a plane lost":     {request{"servicedataplanes", edited(plane, func(p p) { p.Spec.DeclareLost = "gone" }), plane}, "operator"},
		"abandon a release":        {request{"servicedataplanes", edited(plane, func(p p) { p.Spec.AbandonRemoteRelease = "gone" }), plane}, "operator"},
		"write a plane's status":   {request{"servicedataplanes/status", plane, plane}, "hub operator"},
		"create a disposition":     {request{"servicedispositions", record, nil}, "hub"},
		"delete a disposition":     {request{"servicedispositions", nil, record}, "hub"},
		"edit what is reserved":    {request{"servicedispositions", edited(record, func(d d) { d.Spec.Reserved.Instances++ }), record}, "hub"},
		"set an outcome":           {request{"servicedispositions/status", edited(record, func(d d) { d.Status.Outcome = "Destroyed" }), record}, "hub"},
		"resolve":                  {request{"servicedispositions/status", resolved, record}, "operator"},
		"resolve and set a cause":  {request{"servicedispositions/status", edited(resolved, func(d d) { d.Status.Cause = "Mine" }), record}, ""},
		"write a deployment":       {request{"servicedeployments", &v1alpha1.ServiceDeployment{}, nil}, "hub"},
		"write a report":           {request{"servicedataplanereports", &v1alpha1.ServiceDataPlaneReport{}, nil}, "hub"},
		"create a service":         {request{"managedservices", service, nil}, everyone},
		"... outside a Project":    {request{"managedservices", edited(service, func(s s) { s.Namespace = "plain" }), nil}, ""},
		"write a service's status": {request{"managedservices/status", service, service}, "hub operator"},
		"remove the finalizer":     {request{"managedservices", service, placed}, "hub operator"},
		"add another finalizer":    {request{"managedservices", edited(placed, func(s s) { s.Finalizers = append(s.Finalizers, "a/b") }), placed}, everyone},
		"ask for adoption":         {request{"managedservices", adopting, service}, "operator"},
		"... at creation":          {request{"managedservices", adopting, nil}, "operator"},
		"call an adoption off":     {request{"managedservices", service, adopting}, "hub operator"},
		"edit during an adoption":  {request{"managedservices", adopting, adopting}, everyone},
		"delete a protected one":   {request{"managedservices", nil, protected}, ""},
		"... with its namespace":   {request{"managedservices", nil, edited(protected, func(s s) { s.Namespace = "ending" })}, everyone},
		"delete the hub's own":     {request{"servicedispositions", nil, edited(record, func(d d) { d.Namespace = "ending" })}, everyone},
	} {
		for who, info := range users {
			err := c.request.by(t.Context(), newPlugin(nil), info)
			if allowed := slices.Contains(strings.Fields(c.allowed), who); allowed != (err == nil) {
				t.Errorf("%s, as the %s: got %v, want allowed: %t", name, who, err, allowed)
			}
		}
	}
}

func stored(count, size int) map[ObjectKey]int {
	sizes := map[ObjectKey]int{}
	for i := range count {
		sizes[ObjectKey{"managedservices", fmt.Sprint("db-", i)}] = size
	}
	return sizes
}

func TestProjectLimits(t *testing.T) {
	padded := func(name string, bytes int) *v1alpha1.ManagedService {
		return edited(apitest.Service(name), func(s *v1alpha1.ManagedService) { s.Annotations = map[string]string{"pad": strings.Repeat("x", bytes)} })
	}
	grant := &v1alpha1.ServiceDataPlaneGrant{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Project, Name: "grant"}}
	full := stored(256, maxObjectBytes)
	for name, c := range map[string]struct {
		stored  map[ObjectKey]int
		request request
		refusal string
	}{
		"the last object of a kind":   {stored(999, 1), request{"managedservices", padded("db", 0), nil}, ""},
		"one more":                    {stored(1000, 1), request{"managedservices", padded("db", 0), nil}, "at most 1000 managedservices"},
		"one of another kind":         {stored(1000, 1), request{"servicedataplanegrants", grant, nil}, ""},
		"an edit at the count":        {stored(1000, 1), request{"managedservices", padded("db-0", 9), padded("db-0", 0)}, ""},
		"a large object":              {nil, request{"managedservices", padded("db", maxObjectBytes), nil}, "64 KiB"},
		"growing into a large one":    {nil, request{"managedservices", padded("db", maxObjectBytes), padded("db", 0)}, "64 KiB"},
		"any kind in a full Project":  {full, request{"servicedataplanegrants", grant, nil}, "16 MiB"},
		"shrinking in a full Project": {stored(300, maxObjectBytes), request{"managedservices", padded("db-0", 0), padded("db-0", 9)}, ""},
	} {
		err := c.request.by(t.Context(), newPlugin(c.stored), users["tenant"])
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		if err := c.request.by(t.Context(), newPlugin(c.stored), users["hub"]); err != nil {
			t.Errorf("%s, as the hub: %v", name, err)
		}
	}
}

func TestAWriteInFlightCountsAgainstTheLimit(t *testing.T) {
	p := newPlugin(stored(999, 1))
	create := func(ctx context.Context, name string) error {
		ctx, cancel := context.WithCancel(ctx)
		if name != "first" {
			defer cancel()
		}
		t.Cleanup(cancel)
		return request{"managedservices", apitest.Service(name), nil}.by(ctx, p, users["tenant"])
	}
	first, fail := context.WithCancel(t.Context())
	apitest.Check(t, create(first, "first"))
	if create(t.Context(), "second") == nil {
		t.Error("two requests took the last place")
	}
	fail()
	apitest.Eventually(t, "the failed request's place is free", func() error { return create(t.Context(), "second") })
}

func TestAnObjectFromBeforeTheLimitsCanBeEditedButMadeNoWorse(t *testing.T) {
	nested := func(depth int) *v1alpha1.ManagedService {
		return edited(apitest.Service("db"), func(s *v1alpha1.ManagedService) {
			s.Spec.Parameters = apitest.JSON(strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth))
		})
	}
	annotated := edited(nested(16), func(s *v1alpha1.ManagedService) {
		s.Annotations = map[string]string{"note": "long enough to pay for a level"}
	})
	note := func(s *v1alpha1.ManagedService) { s.Annotations = map[string]string{"note": "new"} }
	crowded := func(s *v1alpha1.ManagedService) { s.Finalizers = slices.Repeat([]string{"example.com/f"}, 257) }
	for name, c := range map[string]struct {
		obj, old *v1alpha1.ManagedService
		who      string
		allowed  bool
	}{
		"a patch that goes past the limit":    {nested(17), annotated, "tenant", false},
		"a note on an old object":             {edited(nested(100), note), nested(100), "tenant", true},
		"one fault as the excuse for another": {edited(nested(17), crowded), edited(annotated, crowded), "tenant", false},
		"an old object that grows":            {nested(101), nested(100), "tenant", false},
		"the hub's write":                     {nested(101), nested(100), "hub", true},
	} {
		if err := (request{"managedservices", c.obj, c.old}).by(t.Context(), newPlugin(nil), users[c.who]); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
