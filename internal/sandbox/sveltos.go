package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const (
	// RunnerNamespace is where the runner works in a tenant cluster.
	RunnerNamespace = "kube-dc-service-runner"

	runnerAccount     = "runner"
	familyLabelPrefix = "family.services.kube-dc.com/"
)

// playSveltos installs the runner on each cluster that a family ClusterProfile with manifests selects, and
// the engine operator for one with a chart. It never uninstalls them, like Sveltos under LeavePolicies.
func (s *Sandbox) playSveltos(ctx context.Context) {
	select {
	case <-s.clusterAPI:
	case <-ctx.Done():
		return
	}
	var profiles, clusters *kube.Loop
	profiles = s.management.NewLoop(crds.ClusterProfile, func(context.Context, clusterKey, *kube.Object) error {
		clusters.Resync()
		return nil
	})
	clusters = s.management.NewLoop(s.definitions.Stored(crds.CAPICluster), func(ctx context.Context, key clusterKey, capi *kube.Object) error {
		if capi == nil {
			return nil
		}
		delivers := func(field string) bool {
			return slices.ContainsFunc(profiles.Objects(), func(profile *kube.Object) bool {
				entries, _, _ := unstructured.NestedSlice(profile.Object, "spec", field)
				return len(entries) > 0 && deliversFamily(profile, capi)
			})
		}
		runner, operator := delivers("policyRefs"), delivers("helmCharts")
		if !runner && !operator {
			return nil
		}
		cluster := s.lookUpCluster(key)
		if cluster == nil || !metav1.IsControlledBy(capi, cluster.source) || cluster.hollow {
			return nil
		}
		if !cluster.provisioned.Load() {
			return fmt.Errorf("cluster %s is not yet provisioned", key)
		}
		return cluster.deliver(ctx, runner, operator)
	})
	s.background.Go(func() { profiles.Run(ctx, 1) })
	clusters.Run(ctx, clusterWorkers)
}

// deliversFamily reports whether profile selects by a family label and matches
// the CAPI Cluster. A malformed selector matches nothing.
func deliversFamily(profile, capi *kube.Object) bool {
	var parsed struct {
		Spec struct {
			ClusterSelector metav1.LabelSelector `json:"clusterSelector"`
		} `json:"spec"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(profile.Object, &parsed) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&parsed.Spec.ClusterSelector)
	if err != nil {
		return false
	}
	requirements, _ := selector.Requirements()
	byFamily := slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return strings.HasPrefix(r.Key(), familyLabelPrefix) })
	return byFamily && selector.Matches(labels.Set(capi.GetLabels()))
}

// deliver starts each part once per run, so a runner that a test stopped stays stopped.
func (c *Cluster) deliver(ctx context.Context, runner, operator bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil
	}
	// Stopping the cluster needs the lock, so it must be able to interrupt this.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()

	if operator && !c.operatorRunning {
		if err := errors.Join(os.WriteFile(c.file(operatorMarker), nil, 0o600), c.Engine.Install(ctx, c.sandbox.definitions)); err != nil {
			return err
		}
		c.background.Go(func() { c.Engine.Run(c.ctx) })
		c.operatorRunning = true
	}
	if runner && !c.runnerRunning {
		if err := c.startRunner(ctx); err != nil {
			return err
		}
		c.runnerRunning = true
	}
	return nil
}

// startRunner applies its manifests each time, since a newer sandbox has a runner that may need more rights.
func (c *Cluster) startRunner(ctx context.Context) error {
	objects, err := kube.Load(artifacts.Manifests, "chart/files/runner/*.yaml")
	if err != nil {
		return err
	}
	if err := c.client.Apply(ctx, objects...); err != nil {
		return err
	}
	if err := once(c.file(runnerMarker), func() error {
		token, err := c.client.Token(ctx, RunnerNamespace, runnerAccount)
		if err != nil {
			return err
		}
		return os.WriteFile(c.file("runner.token"), []byte(token), 0o600)
	}); err != nil {
		return err
	}
	if err := c.writeRunnerKubeconfig(); err != nil {
		return err
	}
	return c.Runner.Start()
}

func (c *Cluster) writeRunnerKubeconfig() error {
	token, err := os.ReadFile(c.file("runner.token"))
	if err != nil {
		return err
	}
	return writeKubeconfig(c.file("runner.kubeconfig"), tokenConfig(c.port.URL(), c.servers.Cert, string(token)))
}

// RunnerConfig returns a client configuration that acts as the runner.
func (c *Cluster) RunnerConfig() *rest.Config {
	config := c.Config()
	config.Impersonate.UserName = "system:serviceaccount:" + RunnerNamespace + ":" + runnerAccount
	return config
}
