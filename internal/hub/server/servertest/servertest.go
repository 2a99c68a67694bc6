// Package servertest serves the API group in a test's own process, on a real
// etcd with the watch cache on. It has no management cluster, and so no
// authentication, admission or controllers.
package servertest

import (
	"context"
	"net/http/httptest"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/hub/server"
	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/internal/hub/storage/etcdtest"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/registry"
)

const (
	// HubNamespace holds the dispositions.
	HubNamespace = "hub"
	// Prefix starts every etcd key of the API group.
	Prefix = "/servicehub"
)

// Server is a running API server.
type Server struct {
	Config *rest.Config
	Client versioned.Interface
	Etcd   *clientv3.Client
	// Loopback is the controllers' way to the API.
	Loopback *identity.Loopback
	Stores   controller.Stores
	// Namespaces stands in for the management cluster's.
	Namespaces typedcorev1.NamespaceInterface
}

// Start returns a server that stops when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kube := fake.NewClientset()
	s := &Server{Etcd: etcdtest.Start(t), Loopback: &identity.Loopback{}, Namespaces: kube.CoreV1().Namespaces()}
	factory := informers.NewSharedInformerFactory(kube, 0)
	projects, err := management.NewProjects(factory, s.Namespaces, s.Namespaces)
	must(err)
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())

	config, err := server.NewAPIConfig()
	must(err)
	config.ExternalAddress = "127.0.0.1:443"
	// An apply that creates asks an authorizer.
	config.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	config.LoopbackClientConfig = &rest.Config{}
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	storage := genericoptions.NewEtcdOptions(storagebackend.NewDefaultConfig(Prefix, registry.Codecs.LegacyCodec(v1alpha1.SchemeGroupVersion)))
	storage.StorageConfig.Transport.ServerList = s.Etcd.Endpoints()
	storage.SkipHealthEndpoints = true
	must(storage.ApplyTo(&config.Config))

	api, stores, err := server.NewAPIServer(config, registry.Config{
		HubNamespace:       HubNamespace,
		Projects:           projects,
		FollowedWithdrawal: func(context.Context, *v1alpha1.ServiceDataPlaneGrant) (types.UID, error) { return "", nil },
		Predict:            func(context.Context, *v1alpha1.ManagedService) []metav1.Condition { return nil },
		PredictOperation:   func(context.Context, *v1alpha1.ServiceOperation) []metav1.Condition { return nil },
	}, nil, s.Loopback)
	must(err)
	s.Stores = stores
	listener := httptest.NewServer(api.Handler)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
		api.Destroy()
	})

	s.Config = &rest.Config{Host: listener.URL, QPS: -1}
	s.Client, err = versioned.NewForConfig(s.Config)
	must(err)
	return s
}

// AddProject creates a Project's namespace with the UID.
func (s *Server) AddProject(t testing.TB, name string, uid types.UID) {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, Labels: map[string]string{kubedc.LabelProject: ""}}}
	if _, err := s.Namespaces.Create(t.Context(), namespace, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
}

// Leadership stands in for an election that the test has won.
func (s *Server) Leadership(t testing.TB) election.Leadership {
	t.Helper()
	const key = "/leader"
	elected, err := s.Etcd.Put(t.Context(), key, "")
	if err != nil {
		t.Fatal(err)
	}
	return election.Leadership{Key: key, Revision: elected.Header.Revision}
}
