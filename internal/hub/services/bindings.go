package services

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/binding"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// unreadableRecheck is how often an unreadable binding is looked for. Nothing signals that an operator has removed it.
const unreadableRecheck = 15 * time.Second

// boundService is the UID of the service that a binding is for. current is that of the service that has the name now.
func (r *reconciler) boundService(b *v1alpha1.ServiceBinding, current types.UID) types.UID {
	uid := cmp.Or(b.Spec.ServiceUID, current)
	if pinned := b.Status.ServiceRef; pinned != nil {
		uid = pinned.UID
	}
	// A binding stays with its instance through each adoption.
	for {
		d := r.Cache.Dispositions.Get(r.HubNamespace, disposition.Name(uid))
		if d == nil || d.Status.Successor == nil || d.Spec.Project.Name != b.Namespace {
			return uid
		}
		uid = d.Status.Successor.ServiceUID
	}
}

// syncBindings records the Secrets that the service's bindings ask for, and writes each binding's
// status. A binding needs no finalizer: once it is deleted, the next instruction lacks its Secret.
func syncBindings(ctx context.Context, s *scope) error {
	client := s.api.ServiceBindings(s.Namespace)
	secrets, decisions := decideBindings(s, s.cachedBindings(), false)
	if s.TakesChanges() && !slices.Equal(secrets.Bound, s.Deployment.Spec.Bindings) {
		// A change may take a Secret from an application. So decide again on uncached
		// reads, and change nothing if the bindings go only because the Project does.
		list, err := client.List(ctx, metav1.ListOptions{})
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
			s.requeueIn(unreadableRecheck)
		}

		secrets, decisions = decideBindings(s, apiresult.Pointers(list.Items), len(unreadable) > 0)
		next := s.Deployment.Spec
		next.Bindings, next.ForgottenBindings = secrets.Bound, secrets.Forgotten
		if err := s.amendDeployment(ctx, next); err != nil {
			return err
		}
	}
	for _, decision := range decisions {
		before := decision.Binding.Status
		err := apiresult.Update(ctx, &decision.Binding, client.UpdateStatus, func(b *v1alpha1.ServiceBinding) { b.Status = decision.Status })
		s.announceBinding(decision.Binding, before)
		s.postpone(apiresult.IgnoreNotFound(err))
	}
	return nil
}

// cachedBindings returns the bindings that name the service, and those that may have named it before.
func (s *scope) cachedBindings() []*v1alpha1.ServiceBinding {
	elsewhere := slices.DeleteFunc(s.Cache.Bindings.By(controller.ByRetargeted, s.Namespace), func(b *v1alpha1.ServiceBinding) bool {
		return b.Spec.ServiceRef.Name == s.ID.Name
	})
	return append(s.Cache.Bindings.By(controller.ByServiceName, controller.ServiceName(s.Namespace, s.ID.Name)), elsewhere...)
}

func decideBindings(s *scope, all []*v1alpha1.ServiceBinding, incomplete bool) (binding.Secrets, []binding.Decision) {
	in := binding.InputsOf(s.State, s.Service == nil && s.namesake != "")
	in.Incomplete = incomplete
	var own []*v1alpha1.ServiceBinding
	for _, b := range all {
		if b.Spec.ServiceRef.Name == s.ID.Name && s.boundService(b, s.namesake) == s.ID.UID {
			own = append(own, b)
		} else if binding.Moving(b) {
			in.Leaving = append(in.Leaving, b.UID)
		}
	}
	return binding.Decide(own, in)
}
