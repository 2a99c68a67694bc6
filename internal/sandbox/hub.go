package sandbox

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	// HubNamespace holds the hub's ServiceAccount and records.
	HubNamespace = "kube-dc-services"

	hubService = "servicehub"
	hubGrace   = 10 * time.Second
)

// Hub is one replica of the hub.
type Hub struct {
	*process.Process
	port   network.Port
	config *rest.Config
	client *kube.Client
	flags  []string
}

// Config reaches this replica directly, as the operator.
func (h *Hub) Config() *rest.Config { return rest.CopyConfig(h.config) }

// SetFlags replaces Options.HubFlags from this replica's next launch on.
func (h *Hub) SetFlags(flags ...string) { h.SetArgs(slices.Concat(h.flags, flags)) }

// Hubs returns the replicas.
func (s *Sandbox) Hubs() []*Hub { return s.hubs }

// RestartHub stops every replica, starts them with flags added to
// Options.HubFlags, and waits as AwaitHub does.
func (s *Sandbox) RestartHub(ctx context.Context, flags ...string) error {
	for _, hub := range s.hubs {
		hub.Stop()
	}
	for _, hub := range s.hubs {
		hub.SetFlags(slices.Concat(s.options.HubFlags, flags)...)
		if err := hub.Start(); err != nil {
			return err
		}
	}
	return s.AwaitHub(ctx)
}

// AwaitHub waits until every replica is ready and the management cluster passes
// requests on to them.
func (s *Sandbox) AwaitHub(ctx context.Context) error {
	if err := s.awaitReplicas(ctx); err != nil {
		return err
	}
	apiService, err := loadAPIService()
	if err != nil {
		return err
	}
	// Editing the APIService resets the back-off that the aggregator built up during the outage.
	if err := s.management.Annotate(ctx, apiService, "sandbox.kube-dc.com/hub-ready", time.Now().Format(time.RFC3339Nano)); err != nil {
		return err
	}
	if err := s.management.AwaitCondition(ctx, apiService, "Available"); err != nil {
		return err
	}
	return kube.Until(ctx, func() error { return s.management.Serves(ctx, servicesGroup, servicesVersion) })
}

func (s *Sandbox) awaitReplicas(ctx context.Context) error {
	for _, hub := range s.hubs {
		if err := hub.Await(ctx, hub.client.Ready); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) startHubs(ctx context.Context) error {
	s.say("Starting the hub")
	storeFlags, err := s.startHubStore()
	if err != nil {
		return err
	}
	token, err := s.management.Token(ctx, HubNamespace, hubService)
	if err != nil {
		return err
	}
	kubeconfig := s.dir.state("hub.kubeconfig")
	if err := writeKubeconfig(kubeconfig, tokenConfig(s.operator.Host, s.operator.CAData, token)); err != nil {
		return err
	}
	// The hub learns from this ConfigMap whom to trust as the aggregator.
	if err := kube.Until(ctx, func() error {
		_, err := s.management.Get(ctx, kube.Core("ConfigMap"), "kube-system", "extension-apiserver-authentication")
		return err
	}); err != nil {
		return err
	}
	for i := range s.options.Replicas {
		if err := s.startReplica(fmt.Sprintf("hub-%d", i), append([]string{"--kubeconfig=" + kubeconfig}, storeFlags...)); err != nil {
			return err
		}
	}
	if err := s.awaitReplicas(ctx); err != nil {
		return err
	}
	if err := s.registerHub(ctx); err != nil {
		return err
	}
	return s.AwaitHub(ctx)
}

func (s *Sandbox) startReplica(name string, flags []string) error {
	port, err := s.claimPort(name)
	if err != nil {
		return err
	}
	hub := &Hub{port: port, config: s.OperatorConfig(), flags: append(flags,
		"--bind-address="+loopback,
		"--secure-port="+port.String(),
		"--tls-cert-file="+s.dir.pki("server.crt"),
		"--tls-private-key-file="+s.dir.pki("server.key"),
		"--operator-groups="+OperatorGroup+",system:masters",
	)}
	hub.config.Host = port.URL()
	if hub.client, err = kube.NewClient(hub.config); err != nil {
		return err
	}
	hub.Process, err = s.run(process.Spec{
		Name:    name,
		Path:    s.options.program("apiserver"),
		Args:    slices.Concat(hub.flags, s.options.HubFlags),
		Env:     append(s.networkEnv("hub"), s.options.HubEnv...),
		PIDFile: s.dir.path(name + ".pid"),
		Grace:   hubGrace,
	})
	s.hubs = append(s.hubs, hub)
	return err
}

// registerHub puts the replicas behind the APIService. An ExternalName Service
// is the only kind that can lead to loopback.
func (s *Sandbox) registerHub(ctx context.Context) error {
	port, err := s.claimPort("balancer")
	if err != nil {
		return err
	}
	balancer, err := network.NewBalancer(port, s.runningReplicas)
	if err != nil {
		return err
	}
	s.cleanups.add(balancer.Close)

	apiService, err := loadAPIService()
	if err != nil {
		return err
	}
	if err := unstructured.SetNestedField(apiService.Object, int64(port), "spec", "service", "port"); err != nil {
		return err
	}
	if err := unstructured.SetNestedField(apiService.Object, base64.StdEncoding.EncodeToString(s.authorities.servers.Cert), "spec", "caBundle"); err != nil {
		return err
	}
	service := kube.Core("Service").New(HubNamespace, hubService, kube.Fields{
		"spec": kube.Fields{"type": "ExternalName", "externalName": loopback},
	})
	return s.management.Apply(ctx, service, apiService)
}

func (s *Sandbox) runningReplicas() []string {
	var addresses []string
	for _, hub := range s.hubs {
		if hub.Running() {
			addresses = append(addresses, hub.port.Address())
		}
	}
	return addresses
}

func loadAPIService() (*kube.Object, error) {
	objects, err := kube.Load(artifacts.Manifests, "chart/files/hub/apiservice.yaml")
	if err != nil {
		return nil, err
	}
	return objects[0], nil
}
