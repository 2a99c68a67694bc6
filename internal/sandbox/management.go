package sandbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/etcd"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	// OperatorGroup is bound to cluster-admin and named in --operator-groups.
	OperatorGroup = "platform-operators"

	loopback       = network.Loopback
	frontProxyUser = "front-proxy"
	startTimeout   = 5 * time.Minute
)

// startEtcd starts the store that the management and tenant clusters share,
// each under its own prefix. The hub never uses it.
func (s *Sandbox) startEtcd(ctx context.Context) error {
	port, err := s.claimPort("etcd")
	if err != nil {
		return err
	}
	s.etcdURL = port.URL()
	if s.options.DurableEtcd {
		_, err := s.runEtcdMember("etcd", s.dir.state(), port, 0, 1)
		return err
	}
	s.etcd, err = etcd.Start(ctx, etcd.Config{
		Members: 1, NoSync: true, Address: port.Address(), DataDir: s.dir.state("etcd"), Log: s.dir.log("etcd"),
		CAFile: s.dir.pki("etcd-ca.crt"), CertFile: s.dir.pki("etcd.crt"), KeyFile: s.dir.pki("etcd.key"),
	})
	if err != nil {
		return err
	}
	s.cleanups.add(s.etcd.Close)
	return nil
}

func etcdClientFlags(store storagebackend.TransportConfig) []string {
	return []string{
		"--etcd-servers=" + strings.Join(store.ServerList, ","),
		"--etcd-cafile=" + store.TrustedCAFile,
		"--etcd-certfile=" + store.CertFile,
		"--etcd-keyfile=" + store.KeyFile,
	}
}

// apiServerFlags returns what every kube-apiserver here has in common.
func (s *Sandbox) apiServerFlags(port network.Port, etcdPrefix, tokenKey string) ([]string, error) {
	_, _, err := keyutil.LoadOrGenerateKeyFile(tokenKey)
	flags := etcdClientFlags(s.ClusterStore())
	if s.options.Lean {
		flags = append(flags, leanAPIServerFlags()...)
	}
	return append(flags,
		"--etcd-prefix="+etcdPrefix,
		"--bind-address="+loopback,
		"--advertise-address="+loopback,
		"--secure-port="+port.String(),
		// A loopback address is not a valid endpoint, so the sandbox writes that EndpointSlice itself.
		"--endpoint-reconciler-type=none",
		"--authorization-mode=RBAC",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+tokenKey,
		"--service-account-signing-key-file="+tokenKey,
		"--enable-priority-and-fairness=false",
		// These plugins depend on controllers that the sandbox does not run.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition",
	), err
}

func (s *Sandbox) startManagement(ctx context.Context) error {
	s.say("Starting the management cluster")
	port, err := s.claimPort("kube-apiserver")
	if err != nil {
		return err
	}
	flags, err := s.apiServerFlags(port, "/management", s.dir.pki("tokens.key"))
	if err != nil {
		return err
	}
	flags = append(flags,
		"--tls-cert-file="+s.dir.pki("server.crt"),
		"--tls-private-key-file="+s.dir.pki("server.key"),
		"--client-ca-file="+s.dir.pki("users-ca.crt"),
		"--requestheader-client-ca-file="+s.dir.pki("front-proxy-ca.crt"),
		"--requestheader-allowed-names="+frontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file="+s.dir.pki("front-proxy.crt"),
		"--proxy-client-key-file="+s.dir.pki("front-proxy.key"),
	)
	const name = "kube-apiserver"
	s.apiServer, err = s.run(process.Spec{
		Name: name, Path: s.programs.APIServer, PIDFile: s.dir.path(name + ".pid"), Env: s.options.kubernetesEnv(), Args: append(flags, s.options.APIServerFlags...),
	})
	if err != nil {
		return err
	}
	if err := s.connectManagement(port); err != nil {
		return err
	}
	if err := s.AwaitAPIServer(ctx); err != nil {
		return err
	}
	return s.populateManagement(ctx)
}

// APIServer returns the management cluster's.
func (s *Sandbox) APIServer() *process.Process { return s.apiServer }

// AwaitAPIServer waits until the management cluster's API server is ready.
func (s *Sandbox) AwaitAPIServer(ctx context.Context) error {
	return s.apiServer.Await(ctx, s.management.Ready)
}

func (s *Sandbox) connectManagement(port network.Port) error {
	s.operator = &rest.Config{Host: port.URL(), TLSClientConfig: rest.TLSClientConfig{CAData: s.authorities.servers.Cert}}
	own, ownErr := s.UserConfig("sandbox", "system:masters")
	operator, err := s.UserConfig("operator", OperatorGroup)
	if err := errors.Join(ownErr, err); err != nil {
		return err
	}
	s.operator = operator
	if s.management, err = kube.NewClient(own); err != nil {
		return err
	}
	return s.kubeconfig.set("", map[string]*rest.Config{OperatorContext: operator})
}

func (s *Sandbox) populateManagement(ctx context.Context) error {
	objects, err := kube.Load(artifacts.Manifests,
		"chart/files/hub/identity.yaml", "chart/files/hub/rbac.yaml", "chart/files/hub/delegation.yaml", "chart/files/roles/*.yaml")
	if err != nil {
		return err
	}
	objects = append(objects, groupBinding("", OperatorGroup, "ClusterRole", "cluster-admin", OperatorGroup))
	if err := s.management.Apply(ctx, objects...); err != nil {
		return err
	}
	if err := s.definitions.Install(ctx, s.management, crds.KdcCluster, crds.BucketClaim, crds.ClusterProfile); err != nil {
		return err
	}
	if s.options.WithoutClusterAPI {
		return nil
	}
	return s.InstallClusterAPI(ctx)
}

// InstallClusterAPI adds the CRDs that Options.WithoutClusterAPI left out.
// Clusters that waited for them then get their owner chain.
func (s *Sandbox) InstallClusterAPI(ctx context.Context) error {
	err := s.definitions.Install(ctx, s.management, crds.CAPICluster, crds.KamajiControlPlane, crds.TenantControlPlane)
	if err == nil {
		s.clusterAPIOnce.Do(func() { close(s.clusterAPI) })
	}
	return err
}

// startControllerManager comes after the hub, because garbage collection and
// quota look for new kinds only twice a minute.
func (s *Sandbox) startControllerManager(context.Context) error {
	if s.options.Unattended {
		return nil
	}
	config, err := s.UserConfig("system:kube-controller-manager")
	if err != nil {
		return err
	}
	kubeconfig := s.dir.state("kube-controller-manager.kubeconfig")
	if err := writeKubeconfig(kubeconfig, config); err != nil {
		return err
	}
	_, err = s.run(process.Spec{
		Name: "kube-controller-manager",
		Path: s.programs.ControllerManager,
		Env:  s.options.kubernetesEnv(),
		Args: append(controllerManagerFlags(kubeconfig),
			"--use-service-account-credentials",
			"--controllers=namespace-controller,garbage-collector-controller,resourcequota-controller,clusterrole-aggregation-controller"),
	})
	return err
}

func controllerManagerFlags(kubeconfig string) []string {
	return []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
}
