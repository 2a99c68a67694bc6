package services

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/services/binding"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// unreadableRecheck paces the look at an unreadable record, whose removal no cache announces.
const unreadableRecheck = 15 * time.Second

// pinOf is the service that a binding is for, given the one that has the name now.
func pinOf(b *v1alpha1.ServiceBinding, current types.UID) types.UID {
	if pinned := b.Status.ServiceRef; pinned != nil {
		return pinned.UID
	}
	return cmp.Or(b.Spec.ServiceUID, current)
}

// bind records the Secrets that the service's bindings ask for. A binding needs
// no finalizer: the next instruction simply lacks it.
func (s *pass) bind(ctx context.Context) error {
	secrets, decisions := s.decideBindings(s.Cache.Bindings.By(controller.ByNamespace, s.Namespace), false)
	if s.takesWork() && !slices.Equal(secrets.Bound, s.Deployment.Spec.Bindings) {
		// An application loses its Secret only on uncached reads, and not because its Project is being deleted.
		list, err := s.Client.ServicesV1alpha1().ServiceBindings(s.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.serviceRef.name", s.ID.Name).String(),
		})
		if err != nil {
			return err
		}
		project, presence, err := s.Management.ReadProject(ctx, s.Namespace)
		if err != nil || presence != observed.Present || project.DeletedAt != nil {
			s.postpone(err)
			return nil
		}
		unreadable, err := s.Cache.Stores.Unreadable(ctx, "servicebindings", s.Namespace)
		if err != nil {
			return err
		}
		if len(unreadable) > 0 {
			s.revisitIn(unreadableRecheck)
		}
		secrets, decisions = s.decideBindings(apiresult.Pointers(list.Items), len(unreadable) > 0)
		next := s.Deployment.Spec
		next.Bindings, next.ForgottenBindings = secrets.Bound, secrets.Forgotten
		if err := s.amend(ctx, next); err != nil {
			return err
		}
	}

	for _, decision := range decisions {
		if !equality.Semantic.DeepEqual(decision.Status, decision.Binding.Status) {
			updated := decision.Binding.DeepCopy()
			updated.Status = decision.Status
			_, err := found(s.Client.ServicesV1alpha1().ServiceBindings(s.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{}))
			s.postpone(err)
		}
	}
	return nil
}

func (s *pass) decideBindings(all []*v1alpha1.ServiceBinding, incomplete bool) (binding.Secrets, []binding.Decision) {
	w := binding.World{Replaced: s.Service == nil && s.namesake != "", Incomplete: incomplete, Now: s.Now}
	if s.Service != nil {
		w.Service = s.ID
	}
	if s.live() && s.Deployment != nil && !s.ending() {
		w.Deployment = &s.Deployment.Spec
	}
	if s.Instance.StatusPresence == observed.Present {
		w.Runner = &s.Instance.Status
	}
	return binding.Decide(slices.DeleteFunc(all, func(b *v1alpha1.ServiceBinding) bool {
		return b.Spec.ServiceRef.Name != s.ID.Name || pinOf(b, s.namesake) != s.ID.UID
	}), w)
}

// takesWork means that the deployment may be given another instruction than its end.
func (s *pass) takesWork() bool {
	return s.live() && s.Deployment != nil && s.Deployment.Spec.Deletion == nil && s.planeActive() && s.Watched && !s.ending()
}

// amend stores an edited deployment under its next numbers, if it differs.
func (s *pass) amend(ctx context.Context, edited deployment.Spec) error {
	if next := deployment.Numbered(s.Deployment.Spec, edited); next.Sequence != s.Deployment.Spec.Sequence {
		return s.writeDeployment(ctx, next)
	}
	return nil
}

// postpone keeps an error for the end of the pass. A policy or quota that refuses
// a binding's, operation's or backup's write must not hold up the placement.
func (s *pass) postpone(err error) {
	s.postponed = cmp.Or(s.postponed, err)
}
