package server

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/servicehub/servicehub/internal/hub/certificates"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/internal/hub/registrar"
	hubadmission "github.com/servicehub/servicehub/internal/hub/server/admission"
	"github.com/servicehub/servicehub/internal/hub/server/fieldcheck"
	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/internal/hub/server/summary"
	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

var errEtcdStopped = errors.New("the embedded etcd has stopped")

// run serves until ctx ends. The controllers stop first, so that another
// replica takes over at once; then the API server; then etcd.
func run(ctx context.Context, o *options) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	embedsEtcd := o.embedsEtcd()
	transport := &o.generic.Etcd.StorageConfig.Transport
	if embedsEtcd {
		embedded, startErr := storage.StartEmbedded(ctx, o.dataDir, o.quotaBytes)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, embedded.Close()) }()
		go func() {
			<-embedded.Stopped()
			stop(errEtcdStopped)
		}()
		transport.ServerList = []string{embedded.Endpoint}
	}
	store, err := storage.Connect(ctx, *transport)
	if err != nil {
		return err
	}
	defer store.Close()

	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	config, kube, err := o.genericConfig()
	if err != nil {
		return err
	}
	if err := awaitFrontProxy(ctx, serving, &config.Config); err != nil {
		return err
	}
	server, controllers, err := assemble(o, config, kube, store)
	if err != nil {
		return err
	}
	if embedsEtcd {
		if err := controllers.election.Reset(ctx); err != nil {
			return err
		}
	}

	if o.apiServiceCAFile != "" {
		management, err := dynamic.NewForConfig(config.ClientConfig)
		if err != nil {
			return err
		}
		go certificates.KeepCABundle(ctx, management, o.apiServiceCAFile)
	}

	go func() {
		defer stopServing()
		controllers.run(ctx)
	}()
	if err := server.PrepareRun().RunWithContext(serving); err != nil {
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, errEtcdStopped) {
		return cause
	}
	return nil
}

func assemble(o *options, config *genericapiserver.RecommendedConfig, kube kubernetes.Interface,
	store *clientv3.Client) (*genericapiserver.GenericAPIServer, *controllers, error) {
	loopback := &identity.Loopback{}
	client, err := loopback.Client()
	if err != nil {
		return nil, nil, err
	}
	controllers, err := newControllers(o, config, store, client, kube)
	if err != nil {
		return nil, nil, err
	}

	// The hub's own plugin comes first, so that a write which it refuses is never charged to a quota.
	config.AdmissionControl = admission.NewChainHandler(hubadmission.New(hubadmission.Config{
		OperatorGroups:  o.operatorGroups,
		Namespaces:      controllers.management.Projects,
		Client:          client,
		Authorizer:      config.Authorization.Authorizer,
		RevocationGrace: o.periods.RevocationGrace,
		Stored:          hubadmission.NewMeter(store, o.generic.Etcd.StorageConfig.Prefix).Sizes,
	}), config.AdmissionControl)

	// The reviews get a client of their own, so that no user's lists can use up the rate limit of admission.
	reviews, err := authorizationclient.NewForConfig(config.ClientConfig)
	if err != nil {
		return nil, nil, err
	}
	access, err := summary.NewAccess(config.SharedInformerFactory, reviews.SubjectAccessReviews())
	if err != nil {
		return nil, nil, err
	}
	summaries := &summary.Summaries{Access: access, Projects: controllers.management.Projects}

	server, stores, err := NewAPIServer(config, registry.Config{
		HubNamespace: o.hubNamespace,
		Projects:     controllers.management.Projects,
		Summaries:    summaries,
		FollowedWithdrawal: func(ctx context.Context, grant *v1alpha1.ServiceDataPlaneGrant) (types.UID, error) {
			return registrar.FollowedWithdrawal(ctx, client, controllers.management, grant)
		},
		Predict: func(ctx context.Context, service *v1alpha1.ManagedService) []metav1.Condition {
			return controllers.predictor().Predict(ctx, service)
		},
		PredictOperation: func(ctx context.Context, o *v1alpha1.ServiceOperation) []metav1.Condition {
			return controllers.predictor().PredictOperation(ctx, o)
		},
	}, o.operatorGroups, loopback)
	if err != nil {
		return nil, nil, err
	}
	// The cache is set last, because the server needs the controllers' predictions and the cache needs the server's storage.
	controllers.cache = controller.NewCache(stores)
	summaries.Cache = controllers.cache
	return server, controllers, controllers.addTo(server)
}

// NewAPIServer returns a server of the API group, with no controllers, and its storage. It connects the loopback to that server.
func NewAPIServer(config *genericapiserver.RecommendedConfig, resources registry.Config,
	operatorGroups []string, loopback *identity.Loopback) (*genericapiserver.GenericAPIServer, controller.Stores, error) {
	resources.Storage, resources.OnWrite = config.RESTOptionsGetter, fairshare.ChargeWrite
	group, err := registry.NewAPIGroup(resources)
	if err != nil {
		return nil, nil, err
	}
	config.BuildHandlerChainFunc, config.JSONPatchMaxCopyBytes = handlerChain(group, operatorGroups, loopback), fieldcheck.MaxCopyBytes
	server, err := config.Complete().New("servicehub", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, nil, err
	}
	return server, group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version], server.InstallAPIGroup(group)
}
