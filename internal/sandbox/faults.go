package sandbox

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

// SetNetworkFault cuts the hub off from the cluster, or reconnects it if fault is network.Healthy. It has
// taken effect when it returns.
func (c *Cluster) SetNetworkFault(ctx context.Context, fault network.Fault) error {
	if err := c.sandbox.management.Annotate(ctx, c.source, NetworkAnnotation, string(fault)); err != nil {
		return err
	}
	c.sandbox.proxy.SetFault(network.Everyone, c.Target(), fault)
	return nil
}

// SetEgressFault breaks or mends the egress URL for this cluster's runner.
func (c *Cluster) SetEgressFault(fault network.Fault) {
	c.sandbox.proxy.SetFault(string(c.UID), EgressHost+":443", fault)
}

// SetObjectStoreFault breaks or mends the object store for this cluster's runner.
func (c *Cluster) SetObjectStoreFault(fault network.Fault) {
	c.sandbox.proxy.SetFault(string(c.UID), ObjectStoreHost+":443", fault)
}

// SetInClusterAPIFault breaks or mends the address in the cluster's
// default/kubernetes EndpointSlice.
func (c *Cluster) SetInClusterAPIFault(fault network.Fault) {
	c.sandbox.proxy.SetFault(network.Everyone, c.inClusterTarget(), fault)
}

// ServerTLS returns a certificate that lets a mock serve as this cluster. Give the mock's address and
// Target to Sandbox.Reroute.
func (c *Cluster) ServerTLS() (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.servers.ServerConfig(c.serverNames()...)
}

// RotateCredential replaces the Secret's client certificates. It restarts the
// API server, which drops all connections and no longer accepts the old ones.
func (c *Cluster) RotateCredential(ctx context.Context) error {
	return c.rotate(ctx, func() (err error) {
		if c.clients, err = pki.NewAuthority("kubernetes-clients"); err != nil {
			return err
		}
		return c.clients.Write(c.file("clients-ca"))
	})
}

// RotateCA is RotateCredential for the authority of the serving certificate. It
// also restarts the runner, which trusts that authority.
func (c *Cluster) RotateCA(ctx context.Context) error {
	return c.rotate(ctx, func() (err error) {
		if c.servers, err = pki.NewAuthority("kubernetes"); err != nil {
			return err
		}
		err = errors.Join(c.servers.Write(c.file("servers-ca")), c.servers.WriteServer(c.file("server"), c.serverNames()...))
		if err != nil || !c.runnerRunning {
			return err
		}
		c.Runner.Stop()
		return errors.Join(c.writeRunnerKubeconfig(), c.Runner.Start())
	})
}

func (c *Cluster) rotate(ctx context.Context, replace func() error) error {
	c.mu.Lock()
	c.APIServer.Stop()
	err := replace()
	if err == nil && !c.hollow {
		err = errors.Join(c.APIServer.Start(), c.Await(ctx))
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return c.PublishKubeconfig(ctx)
}
