// Package admission decides who may write what. Its rules are compiled in and
// hold on top of RBAC, so no role and no flag can lift them.
package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// Config is what the rules read.
type Config struct {
	OperatorGroups []string
	Namespaces     Namespaces
	// Client reads the hub's objects, uncached.
	Client versioned.Interface
	// Authorizer tells a Project's admins from its other members.
	Authorizer authorizer.Authorizer
	// Stored measures what a Project keeps in etcd.
	Stored StoredSizes
	// RevocationGrace is the time from a withdrawal to the retirement of its plane.
	RevocationGrace time.Duration
}

// Namespaces looks up the namespace of a request.
type Namespaces interface {
	Lookup(ctx context.Context, name string) (kubedc.Project, error)
}

// Plugin applies every rule to each write.
type Plugin struct {
	*admission.Handler
	Config
	inFlight inFlight
}

var (
	_ admission.MutationInterface   = &Plugin{}
	_ admission.ValidationInterface = &Plugin{}
)

// New returns the plugin.
func New(c Config) *Plugin {
	return &Plugin{Handler: admission.NewHandler(admission.Create, admission.Update, admission.Delete), Config: c}
}

// write is one request, and who makes it. The hub is not an operator.
type write struct {
	admission.Attributes
	byHub, byOperator bool
}

func (p *Plugin) newWrite(a admission.Attributes) write {
	w := write{Attributes: a, byHub: identity.IsHub(a.GetUserInfo())}
	w.byOperator = !w.byHub && slices.ContainsFunc(a.GetUserInfo().GetGroups(),
		func(group string) bool { return slices.Contains(p.OperatorGroups, group) })
	return w
}

// rule returns nil to let the next rule decide. An API status error is returned as it is, and any other becomes Forbidden.
type rule func(context.Context, write) error

// Validate implements admission.ValidationInterface.
func (p *Plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w := p.newWrite(a)

	// Refusing a delete would keep a terminating namespace from ever finishing.
	if w.is(admission.Delete) && a.GetNamespace() != "" {
		if namespace, err := p.Namespaces.Lookup(ctx, a.GetNamespace()); err != nil || namespace.DeletedAt != nil {
			return err
		}
	}

	for _, check := range []rule{
		p.protectRegistration, p.protectDisposition, p.protectHubRecords, p.protectStatus, p.protectFinalizers, p.protectAnnotations,
		p.requireProject, p.protectService, p.reserveCatalogAdoption, p.reserveAdoption, p.reserveRestore, p.protectScratch, p.protectOperation,
		p.checkPlan, p.checkProfile, p.warnOfWithdrawal, p.checkContent, p.enforceLimits,
	} {
		var status apierrors.APIStatus
		if err := check(ctx, w); errors.As(err, &status) {
			return err
		} else if err != nil {
			return apierrors.NewForbidden(a.GetResource().GroupResource(), w.subject().GetName(), err)
		}
	}
	return nil
}

func (w write) is(operation admission.Operation) bool {
	return w.GetOperation() == operation
}

func (w write) isTo(resources ...string) bool {
	return slices.Contains(resources, w.GetResource().Resource)
}

func (w write) isStatus() bool {
	return w.GetSubresource() == "status"
}

// subject is the object as it will be, or as it was for a delete.
func (w write) subject() metav1.Object {
	for _, candidate := range []any{w.GetObject(), w.GetOldObject()} {
		if obj, ok := candidate.(metav1.Object); ok {
			return obj
		}
	}
	return &metav1.ObjectMeta{Name: w.GetName()}
}

// versions returns the new and the stored object. Each is the zero T if it does not exist or is not a T.
func versions[T any](w write) (obj, old T) {
	obj, _ = w.GetObject().(T)
	old, _ = w.GetOldObject().(T)
	return obj, old
}

func (p *Plugin) operatorsOnly(what string) error {
	return fmt.Errorf("only operators (groups %s) may %s", strings.Join(p.OperatorGroups, ", "), what)
}
