// Package summary computes the ServiceProjects: which Projects a user sees, and what each one has.
package summary

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// parallelReviews bounds the SubjectAccessReviews that one list has in flight.
const parallelReviews = 4

// errStarting keeps an empty cache from passing for a Project without trouble.
var errStarting = apierrors.NewServiceUnavailable("the hub is starting; try again")

// Summaries answers from the caches of this replica.
type Summaries struct {
	*Access
	Projects *management.Projects
	Cache    *controller.Cache
}

// Readable returns, sorted, the wanted Projects whose services the caller may list.
func (s *Summaries) Readable(ctx context.Context, caller user.Info, wanted func(project string) bool) ([]string, error) {
	if _, presence := s.Projects.Project(metav1.NamespaceDefault); presence == observed.Unreadable || !s.hasSynced() {
		return nil, errStarting
	}
	among := func(namespaces []string) []string {
		return slices.Sorted(slices.Values(slices.DeleteFunc(namespaces, func(name string) bool {
			project, _ := s.Projects.Project(name)
			return !project.HasProjectLabel() || !wanted(name)
		})))
	}
	if everywhere, err := s.MayRead(ctx, caller, metav1.NamespaceAll); err != nil {
		return nil, err
	} else if everywhere {
		return among(s.Projects.Namespaces()), nil
	}
	return s.confirm(ctx, caller, among(s.nominate(caller)))
}

func (s *Summaries) confirm(ctx context.Context, caller user.Info, nominated []string) ([]string, error) {
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(parallelReviews)
	confirmed := make([]string, len(nominated))
	for i, name := range nominated {
		reviews.Go(func() error {
			allowed, err := s.MayRead(ctx, caller, name)
			if allowed {
				confirmed[i] = name
			}
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(confirmed, func(name string) bool { return name == "" }), nil
}

// Summary returns nil if the namespace is no Project.
func (s *Summaries) Summary(namespace string) (*v1alpha1.ServiceProject, error) {
	project, presence := s.Projects.Project(namespace)
	if presence == observed.Unreadable || !s.Cache.HasSynced() {
		return nil, errStarting
	}
	if !project.HasProjectLabel() {
		return nil, nil
	}
	return &v1alpha1.ServiceProject{
		ObjectMeta: metav1.ObjectMeta{
			Name: namespace, CreationTimestamp: metav1.NewTime(project.CreatedAt),
			UID: types.UID(uuid.NewSHA1(uuid.NameSpaceURL, []byte("serviceprojects/"+string(project.UID))).String()),
		},
		Status: sumUp(records{
			project:      project.UID,
			services:     s.Cache.Services.By(controller.ByNamespace, namespace),
			operations:   s.Cache.Operations.By(controller.ByNamespace, namespace),
			bindings:     s.Cache.Bindings.By(controller.ByNamespace, namespace),
			planes:       s.Cache.Planes.By(controller.ByProject, namespace),
			dispositions: s.Cache.Dispositions.By(controller.ByProject, namespace),
			plan:         func(name string) *v1alpha1.ManagedServicePlan { return s.Cache.Plans.Get("", name) },
		}),
	}, nil
}
