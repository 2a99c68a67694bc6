package registry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// view is all that differs between views. It is an allow-list: nothing of a
// source S reaches the view V unless it is named here.
type view[S, V object] struct {
	resource   string
	shortNames []string
	columns    []column[V]

	// project builds the view's spec and status. It must copy field by field, and must
	// not change the source, which belongs to the watch cache. It must depend only on the
	// source, because lists reuse the encoding of each version.
	project func(S) V
	// labels are the source's labels that the view shows.
	labels []string
	// fields maps the view's selectable fields to the source's.
	fields map[string]string

	// owner returns the Project that sees a source. A view without one is cluster-scoped.
	owner func(S) v1alpha1.Incarnation
	// scopeField is the source's selectable field that decides who sees it. Its value must
	// be the owner's UID or, for a cluster-scoped view, "true".
	scopeField string
}

// viewREST serves a view by delegating to the store of its source.
type viewREST[S, V object] struct {
	table[V]
	view            view[S, V]
	emptyList       runtime.Object
	source          *genericregistry.Store
	sourceNamespace string
	projects        Projects
}

type anyView = viewREST[*v1alpha1.ServiceDataPlane, *v1alpha1.DataPlane]

var (
	_ rest.Getter               = &anyView{}
	_ rest.Lister               = &anyView{}
	_ rest.Watcher              = &anyView{}
	_ rest.Scoper               = &anyView{}
	_ rest.SingularNameProvider = &anyView{}
	_ rest.ShortNamesProvider   = &anyView{}
	_ rest.CategoriesProvider   = &anyView{}
)

func addView[S, V object](b *builder, v view[S, V], source *genericregistry.Store, sourceNamespace string, projects Projects) {
	b.resources[v.resource] = &viewREST[S, V]{table: v.columns, view: v, emptyList: b.emptyList(newObject[V]()), source: source, sourceNamespace: sourceNamespace, projects: projects}
	b.allowFieldSelectors(newObject[V](), slices.Collect(maps.Keys(v.fields)))
}

func (*viewREST[S, V]) New() runtime.Object       { return newObject[V]() }
func (r *viewREST[S, V]) NewList() runtime.Object { return r.emptyList.DeepCopyObject() }
func (r *viewREST[S, V]) NamespaceScoped() bool   { return r.view.owner != nil }
func (r *viewREST[S, V]) GetSingularName() string { return strings.ToLower(kindOf(r.New())) }
func (r *viewREST[S, V]) ShortNames() []string    { return r.view.shortNames }
func (r *viewREST[S, V]) Categories() []string    { return categories(r.NamespaceScoped()) }

// Destroy has nothing to do: the storage belongs to the source.
func (*viewREST[S, V]) Destroy() {}

// Get answers for another Project's object exactly as for a missing one.
func (r *viewREST[S, V]) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	scope, err := r.scopeOf(ctx)
	if err != nil {
		return nil, err
	}
	notFound := apierrors.NewNotFound(v1alpha1.Resource(r.view.resource), name)
	source, err := r.source.Get(r.sourceContext(ctx), name, options)
	if apierrors.IsNotFound(err) {
		return nil, notFound
	} else if err != nil {
		return nil, err
	}
	predicate := r.source.PredicateFunc(r.selectors(scope, nil, nil))
	if inScope, err := predicate.Matches(source); err != nil || !inScope {
		return nil, notFound
	}
	return r.show(as[S](source)), nil
}

func (r *viewREST[S, V]) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	scope, err := r.scopeOf(ctx)
	if err != nil {
		return nil, err
	}
	sources, err := r.source.List(r.sourceContext(ctx), r.sourceOptions(scope, options))
	if err != nil {
		return nil, err
	}

	items := make([]runtime.Object, 0, meta.LenList(sources))
	visible := r.visibility(ctx, scope)
	err = meta.EachListItem(sources, func(item runtime.Object) error {
		source := as[S](item)
		shown, err := visible(source)
		if shown {
			items = append(items, r.show(source))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.listOf(items, sources)
}

// listOf leaves out the source's remaining item count, which counts hidden objects too.
func (r *viewREST[S, V]) listOf(items []runtime.Object, sources runtime.Object) (runtime.Object, error) {
	list := r.NewList()
	from, fromOK := sources.(metav1.ListInterface)
	to, toOK := list.(metav1.ListInterface)
	if !fromOK || !toOK {
		return nil, fmt.Errorf("%T and %T must be lists", sources, list)
	}
	to.SetResourceVersion(from.GetResourceVersion())
	to.SetContinue(from.GetContinue())
	return list, meta.SetList(list, items)
}

func (r *viewREST[S, V]) sourceContext(ctx context.Context) context.Context {
	return request.WithNamespace(ctx, r.sourceNamespace)
}

// show projects a source. The view gets a UID of its own, because the garbage
// collector takes two objects with one UID to be the same.
func (r *viewREST[S, V]) show(source S) V {
	shown := r.view.project(source)
	shown.SetName(source.GetName())
	shown.SetUID(types.UID(uuid.NewSHA1(uuid.NameSpaceURL, []byte(r.view.resource+"/"+string(source.GetUID()))).String()))
	shown.SetResourceVersion(source.GetResourceVersion())
	shown.SetCreationTimestamp(source.GetCreationTimestamp())
	if r.view.owner != nil {
		shown.SetNamespace(r.view.owner(source).Name)
	}

	labels := make(map[string]string, len(r.view.labels))
	for _, key := range r.view.labels {
		if value, ok := source.GetLabels()[key]; ok {
			labels[key] = value
		}
	}
	shown.SetLabels(labels)
	return shown
}
