package summary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/informers"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/client-go/tools/cache"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// listServices is the right that shows a Project to a user.
var listServices = rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"managedservices"}, Verbs: []string{"list"}}

// Access finds out where a user may list services. The cached RoleBindings only
// nominate namespaces. The management cluster's authorizer decides.
type Access struct {
	bindings     cache.Store
	roles        rbaclisters.RoleLister
	clusterRoles rbaclisters.ClusterRoleLister
	synced       []cache.InformerSynced
	reviews      authorizationclient.SubjectAccessReviewInterface
}

// roleBinding is what the cache keeps of a RoleBinding. A Project admin can write any number of subjects, so it keeps only their hashes, sorted.
type roleBinding struct {
	metav1.ObjectMeta
	role     rbacv1.RoleRef
	subjects []uint64
}

var subjectSeed = maphash.MakeSeed()

func subjectHash(kind, name string) uint64 { return maphash.String(subjectSeed, kind+"/"+name) }

// NewAccess registers its informers with the factory, which the caller starts.
func NewAccess(factory informers.SharedInformerFactory, reviews authorizationclient.SubjectAccessReviewInterface) (*Access, error) {
	rbac := factory.Rbac().V1()
	bindings := rbac.RoleBindings().Informer()
	a := &Access{bindings: bindings.GetStore(), roles: rbac.Roles().Lister(), clusterRoles: rbac.ClusterRoles().Lister(), reviews: reviews}
	var errs []error
	for _, informer := range []cache.SharedIndexInformer{bindings, rbac.Roles().Informer(), rbac.ClusterRoles().Informer()} {
		errs, a.synced = append(errs, informer.SetTransform(trim)), append(a.synced, informer.HasSynced)
	}
	return a, errors.Join(errs...)
}

// trim keeps only what a nomination needs.
func trim(obj any) (any, error) {
	key := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	switch typed := obj.(type) {
	case *rbacv1.RoleBinding:
		binding := &roleBinding{ObjectMeta: key(typed.ObjectMeta), role: typed.RoleRef}
		for _, subject := range typed.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind {
				subject.Kind, subject.Name = rbacv1.UserKind, serviceaccount.MakeUsername(cmp.Or(subject.Namespace, typed.Namespace), subject.Name)
			}
			binding.subjects = append(binding.subjects, subjectHash(subject.Kind, subject.Name))
		}
		slices.Sort(binding.subjects)
		return binding, nil
	case *rbacv1.Role:
		return &rbacv1.Role{ObjectMeta: key(typed.ObjectMeta), Rules: trimRules(typed.Rules)}, nil
	case *rbacv1.ClusterRole:
		return &rbacv1.ClusterRole{ObjectMeta: key(typed.ObjectMeta), Rules: trimRules(typed.Rules)}, nil
	}
	return obj, nil
}

// trimRules returns listServices if the rules include it, and otherwise none.
func trimRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	wanted := []rbacv1.PolicyRule{listServices}
	if covered, _ := rbacvalidation.Covers(rules, wanted); covered {
		return wanted
	}
	return nil
}

func (a *Access) hasSynced() bool {
	return !slices.ContainsFunc(a.synced, func(synced cache.InformerSynced) bool { return !synced() })
}

// nominate returns the namespaces in which a RoleBinding seems to let the caller list services.
func (a *Access) nominate(caller user.Info) []string {
	subjects := sets.New(subjectHash(rbacv1.UserKind, caller.GetName()))
	for _, group := range caller.GetGroups() {
		subjects.Insert(subjectHash(rbacv1.GroupKind, group))
	}
	namespaces := sets.New[string]()
	for _, binding := range informing.Typed[*roleBinding](a.bindings.List()) {
		if binding.namesAny(subjects) && a.grants(binding) {
			namespaces.Insert(binding.Namespace)
		}
	}
	return namespaces.UnsortedList()
}

// namesAny goes through the shorter of the two lists, so that one Project's long bindings do not slow down everybody's requests.
func (b *roleBinding) namesAny(subjects sets.Set[uint64]) bool {
	if len(b.subjects) <= len(subjects) {
		return subjects.HasAny(b.subjects...)
	}
	for subject := range subjects {
		if _, found := slices.BinarySearch(b.subjects, subject); found {
			return true
		}
	}
	return false
}

func (a *Access) grants(binding *roleBinding) bool {
	if binding.role.Kind == "Role" {
		role, err := a.roles.Roles(binding.Namespace).Get(binding.role.Name)
		return err == nil && len(role.Rules) > 0
	}
	role, err := a.clusterRoles.Get(binding.role.Name)
	return err == nil && len(role.Rules) > 0
}

// MayRead reports whether the caller may list the services of a namespace, or with an empty name those of all.
// The answer is not cached, so a Project disappears from a user's list as soon as their access ends.
func (a *Access) MayRead(ctx context.Context, caller user.Info, namespace string) (bool, error) {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range caller.GetExtra() {
		extra[key] = values
	}
	review, err := a.reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: extra,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: listServices.Verbs[0], Resource: listServices.Resources[0],
			Group: v1alpha1.GroupName, Version: v1alpha1.SchemeGroupVersion.Version,
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return false, apierrors.NewServiceUnavailable(fmt.Sprintf("cannot ask the management cluster what you may read; try again: %v", err))
	}
	return review.Status.Allowed, nil
}
