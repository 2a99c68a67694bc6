package registry

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const projectsResource = "serviceprojects"

type serviceProject = v1alpha1.ServiceProject

// Summaries computes the ServiceProjects.
type Summaries interface {
	// Readable returns, sorted, the wanted Projects whose services the caller may list.
	Readable(ctx context.Context, caller user.Info, wanted func(project string) bool) ([]string, error)
	// MayRead reports whether the caller may list the services of a namespace.
	MayRead(ctx context.Context, caller user.Info, namespace string) (bool, error)
	// Summary returns nil if the namespace is no Project.
	Summary(namespace string) (*v1alpha1.ServiceProject, error)
}

// projectREST serves every authenticated user, so it decides by itself what each one sees.
type projectREST struct {
	table[*serviceProject]
	summaries Summaries
}

var (
	_ rest.Getter               = &projectREST{}
	_ rest.Lister               = &projectREST{}
	_ rest.Scoper               = &projectREST{}
	_ rest.SingularNameProvider = &projectREST{}
	_ rest.ShortNamesProvider   = &projectREST{}
)

func addProjects(b *builder, summaries Summaries) {
	share := func(part, whole int32) string { return fmt.Sprintf("%d/%d", part, whole) }
	b.resources[projectsResource] = &projectREST{summaries: summaries, table: []column[*serviceProject]{
		textColumn("Services", "The services that are Ready, and all.", func(p *serviceProject) string { return share(p.Status.ReadyServices, p.Status.Services) }),
		textColumn("Clusters", "The clusters that take new services, and all.", func(p *serviceProject) string { return share(p.Status.AcceptingClusters, p.Status.Clusters) }),
		numberColumn("Unresolved", "The instances that have no service, and still hold capacity.", func(p *serviceProject) int64 { return int64(p.Status.Unresolved) }),
		numberColumn("Attention", "The objects that wait for somebody to act.", func(p *serviceProject) int64 { return int64(p.Status.AttentionCount) }),
		listColumn("Plans", "The slots used of each plan, and its limit.", func(p *serviceProject) (cells []string) {
			for _, slots := range p.Status.Plans {
				cells = append(cells, fmt.Sprintf("%s=%d/%s", slots.Name, slots.Used, limitCell(slots.Limit)))
			}
			return cells
		}).wide(),
		textColumn("Free", "The capacity that is not reserved.", func(p *serviceProject) string { return freeCell(p.Status.Capacity) }).wide(),
	}}
	b.allowFieldSelectors(&serviceProject{}, nil)
}

func (*projectREST) New() runtime.Object     { return &serviceProject{} }
func (*projectREST) NewList() runtime.Object { return &v1alpha1.ServiceProjectList{} }
func (*projectREST) NamespaceScoped() bool   { return false }
func (*projectREST) GetSingularName() string { return strings.TrimSuffix(projectsResource, "s") }
func (*projectREST) ShortNames() []string    { return []string{"sproj"} }
func (*projectREST) Destroy()                {}

// Get answers for another's Project exactly as for a missing one.
func (r *projectREST) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	notFound := apierrors.NewNotFound(v1alpha1.Resource(projectsResource), name)
	if allowed, err := r.summaries.MayRead(ctx, caller, name); err != nil {
		return nil, err
	} else if !allowed {
		return nil, notFound
	}
	summary, err := r.summaries.Summary(name)
	if err != nil {
		return nil, err
	} else if summary == nil {
		return nil, notFound
	}
	return summary, nil
}

// List continues after the last name that it has shown. Its pages are no snapshot.
func (r *projectREST) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	after, err := base64.RawURLEncoding.DecodeString(options.Continue)
	if err != nil {
		return nil, apierrors.NewBadRequest("the continue token is not one that this list has returned")
	}
	names, err := r.summaries.Readable(ctx, caller, func(name string) bool {
		return name > string(after) &&
			(options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set{})) &&
			(options.FieldSelector == nil || options.FieldSelector.Matches(fields.Set{nameField: name}))
	})
	if err != nil {
		return nil, err
	}

	list := &v1alpha1.ServiceProjectList{Items: []serviceProject{}}
	if options.Limit > 0 && int64(len(names)) > options.Limit {
		names = names[:options.Limit]
		list.Continue = base64.RawURLEncoding.EncodeToString([]byte(names[len(names)-1]))
	}
	for _, name := range names {
		summary, err := r.summaries.Summary(name)
		if err != nil {
			return nil, err
		}
		if summary != nil {
			list.Items = append(list.Items, *summary)
		}
	}
	return list, nil
}

func callerOf(ctx context.Context) (user.Info, error) {
	caller, known := request.UserFrom(ctx)
	if !known {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	return caller, nil
}
