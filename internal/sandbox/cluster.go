package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	tenantVersion = "v1.34.0"
	tenantPort    = 6443

	// Marker files in a cluster's folder, for steps that must not be repeated.
	chainMarker     = "chain-created"
	populatedMarker = "furnished"
	runnerMarker    = "family-installed"
	operatorMarker  = "operator-installed"
)

// Cluster is one incarnation of a tenant cluster.
type Cluster struct {
	Project, Name string
	// UID is the KdcCluster's.
	UID types.UID
	// APIServer and Runner can be killed, stopped and paused. The runner first
	// starts when a family ClusterProfile selects the cluster. Neither ever runs
	// in a hollow cluster.
	APIServer, Runner *process.Process
	// Engine is the CloudNativePG stand-in.
	Engine *cnpg.Operator

	sandbox     *Sandbox
	source      *kube.Object
	hollow      bool
	port        network.Port
	config      *rest.Config
	client      *kube.Client
	controllers *process.Process
	provisioned atomic.Bool

	// ctx is cancelled when the cluster is stopped.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// mu serialises starting, rotating and stopping, and guards what follows.
	mu               sync.Mutex
	servers, clients *pki.Authority
	runnerRunning    bool
	operatorRunning  bool
}

func (s *Sandbox) newCluster(source *kube.Object) (*Cluster, error) {
	c := &Cluster{
		Project: source.GetNamespace(), Name: source.GetName(), UID: source.GetUID(),
		sandbox: s, source: source, hollow: source.GetAnnotations()[hollowAnnotation] == "true",
	}
	if err := os.MkdirAll(c.file(""), 0o700); err != nil {
		return nil, err
	}
	var serversErr, clientsErr, portErr error
	c.servers, serversErr = pki.OpenAuthority(c.file("servers-ca"), "kubernetes")
	c.clients, clientsErr = pki.OpenAuthority(c.file("clients-ca"), "kubernetes-clients")
	c.port, portErr = network.ClaimPort(c.file("port"))
	if err := errors.Join(serversErr, clientsErr, portErr); err != nil {
		return nil, err
	}
	// The administrator's token depends on neither authority, so it survives their rotation.
	c.config = tokenConfig(c.port.URL(), s.authorities.servers.Cert, "")
	c.config.ServerName = "localhost"
	if err := once(c.file("token-made"), func() error { return os.WriteFile(c.file("token"), []byte(rand.Text()), 0o600) }); err != nil {
		return nil, err
	}
	token, err := os.ReadFile(c.file("token"))
	if err != nil {
		return nil, err
	}
	c.config.BearerToken = string(token)
	if c.client, err = kube.NewClient(c.config); err != nil {
		return nil, err
	}
	if err := c.defineProcesses(); err != nil {
		return nil, err
	}
	c.Engine = cnpg.New(c.client, c.databases())
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	return c, nil
}

// Config returns the client configuration of the cluster's administrator, who
// is not the hub's user and is not affected by the proxy or by rotation.
func (c *Cluster) Config() *rest.Config { return kube.Direct(c.config) }

// Context returns the name of the kubeconfig context that matches Config.
func (c *Cluster) Context() string { return tenantContext(c.Project, c.Name) }

func tenantContext(project, cluster string) string { return "tenant-" + project + "-" + cluster }

// ControlPlane returns the name of the KamajiControlPlane and TenantControlPlane.
func (c *Cluster) ControlPlane() string { return c.Name + "-cp" }

// SecretName returns the name of the admin kubeconfig Secret.
func (c *Cluster) SecretName() string { return c.ControlPlane() + "-admin-kubeconfig" }

// Target returns the host:port under which the hub reaches the cluster.
func (c *Cluster) Target() string { return fmt.Sprintf("%s:%d", c.serviceHost(), tenantPort) }

// Address returns the loopback host:port of the real API server.
func (c *Cluster) Address() string { return c.port.Address() }

// Await waits until the API server is ready, as after APIServer.Start.
func (c *Cluster) Await(ctx context.Context) error { return c.APIServer.Await(ctx, c.client.Ready) }

func (c *Cluster) serviceHost() string { return c.ControlPlane() + "." + c.Project + ".svc" }
func (c *Cluster) etcdPrefix() string  { return tenantsPrefix + string(c.UID) }

func (c *Cluster) file(name string) string {
	return filepath.Join(c.sandbox.dir.state("clusters", string(c.UID)), name)
}

// provision is called until it succeeds. Later calls do nothing.
func (c *Cluster) provision(ctx context.Context) error {
	if c.provisioned.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if !c.hollow {
		if err := c.startTenant(ctx); err != nil {
			return err
		}
	}
	if err := once(c.file(chainMarker), func() error { return c.createChain(ctx) }); err != nil {
		return err
	}
	if err := c.deliver(ctx, exists(c.file(runnerMarker)), exists(c.file(operatorMarker))); err != nil {
		return err
	}
	c.provisioned.Store(true)
	return nil
}

func (c *Cluster) stop() {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.background.Wait()
	c.Engine.Close()
	for _, child := range []*process.Process{c.Runner, c.controllers, c.APIServer} {
		child.Stop()
	}
	c.port.Release()
}

// destroy stops the cluster and removes all that it stored.
func (c *Cluster) destroy(ctx context.Context) error {
	s := c.sandbox
	c.stop()
	c.SetEgressFault(network.Healthy)
	c.SetObjectStoreFault(network.Healthy)
	c.SetInClusterAPIFault(network.Healthy)
	s.proxy.SetFault(network.Everyone, c.Target(), network.Healthy)
	prefix := c.etcdPrefix() + "/"
	_, err := s.etcd.Server.DeleteRange(ctx, &etcdserverpb.DeleteRangeRequest{
		Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)),
	})
	if s.databases != nil {
		err = errors.Join(err, s.databases.Remove(c.volumes()))
	}
	return errors.Join(err, c.route(""), s.kubeconfig.remove(c.Context()), os.RemoveAll(c.file("")))
}
