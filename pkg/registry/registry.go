// Package registry serves the API group: each stored kind on the generic store,
// and each view as a projection of one of them. A kind is one file.
package registry

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Config is what the registry needs from the server around it.
type Config struct {
	// Storage gives each stored kind its place in etcd.
	Storage generic.RESTOptionsGetter
	// OnWrite is told the size of each value that a request is about to put into etcd.
	OnWrite func(ctx context.Context, bytes int)
	// HubNamespace holds the dispositions.
	HubNamespace string
	// Projects scopes the views.
	Projects Projects
	// Summaries computes the ServiceProjects.
	Summaries Summaries
	// FollowedWithdrawal gives a new grant its status.followsWithdrawalOf.
	FollowedWithdrawal func(context.Context, *v1alpha1.ServiceDataPlaneGrant) (types.UID, error)
	// Predict returns the conditions that the controller would give a service's spec now.
	Predict func(context.Context, *v1alpha1.ManagedService) []metav1.Condition
	// PredictOperation returns a False condition for each reason for which a new operation would be rejected or wait now.
	PredictOperation func(context.Context, *v1alpha1.ServiceOperation) []metav1.Condition
}

// Projects resolves a namespace's name to the Project that currently has it.
type Projects interface {
	// UID returns the namespace's UID, or an empty one when it does not exist.
	UID(ctx context.Context, namespace string) (types.UID, error)
	// Subscribe signals when the namespace may have been created or deleted.
	// With an empty name, it signals when any Project has been deleted.
	Subscribe(namespace string) (signal <-chan struct{}, cancel func())
}

// NewAPIGroup builds the storage of every resource.
func NewAPIGroup(c Config) (*genericapiserver.APIGroupInfo, error) {
	b := &builder{options: storageOptions{c.Storage, c.OnWrite}, scheme: newServingScheme(), resources: map[string]rest.Storage{}}

	planes := addKind(b, serviceDataPlaneKind(c.Projects))
	dispositions := addKind(b, serviceDispositionKind())
	plans := addKind(b, planKind())
	addKind(b, backupKind())
	addKind(b, bindingKind())
	addKind(b, bundleKind())
	addKind(b, classKind())
	addKind(b, connectivityClassKind())
	addKind(b, deploymentKind())
	addKind(b, grantKind(c.FollowedWithdrawal))
	addKind(b, operationKind(c.PredictOperation))
	addKind(b, providerProfileKind())
	addKind(b, reportKind())
	addKind(b, serviceKind(c.Predict))

	addView(b, dataPlaneView(), planes, metav1.NamespaceNone, c.Projects)
	addView(b, dispositionView(), dispositions, c.HubNamespace, c.Projects)
	addView(b, offeringView(), plans, metav1.NamespaceNone, c.Projects)
	addProjects(b, c.Summaries)

	if err := errors.Join(b.errs...); err != nil {
		return nil, err
	}
	group := genericapiserver.NewDefaultAPIGroupInfo(v1alpha1.GroupName, b.scheme, runtime.NewParameterCodec(b.scheme), Codecs)
	group.NegotiatedSerializer = newTextSerializer(b.scheme)
	group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] = b.resources
	return &group, nil
}

// categories makes kubectl get servicehub list a Project's objects. Other kinds stay out
// of the category, because kubectl fails if the user may not list one of its kinds.
func categories(inProject bool) []string {
	if inProject {
		return []string{"servicehub"}
	}
	return nil
}

// builder collects resources, and the errors from building them.
type builder struct {
	options   generic.RESTOptionsGetter
	scheme    *runtime.Scheme
	resources map[string]rest.Storage
	errs      []error
}
