package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	services "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/chaos/history"
)

const (
	clusterName = "db"
	// A cluster lives through up to this many of its tenant's requests.
	clusterLifespan = 400
)

// tenant is a Project's admin. Each new Project and cluster has its predecessor's name.
type tenant struct {
	*run
	project string
	dice    dice

	// routes lead to the hub through the aggregator, and to each replica.
	routes      []services.ServicesV1alpha1Interface
	objects     *kube.Client
	stopWatches func()

	// cluster is nil if its making failed.
	cluster *sandbox.Cluster
	inside  kubernetes.Interface
}

// work lives through one cluster after another until ctx ends.
func (t *tenant) work(ctx context.Context) {
	for t.useCluster(ctx); ctx.Err() == nil; t.useCluster(ctx) {
		// This is not cut short, so that a run ends with a whole Project.
		if err := t.replaceCluster(t.t.Context(), t.dice.oneIn(2)); err != nil {
			t.history.Report(history.WorkEnds, "Project %s cannot replace its cluster: %v", t.project, err)
			return
		}
	}
}

func (t *tenant) useCluster(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var injector sync.WaitGroup
	defer injector.Wait()
	defer stop()
	cluster, injectorDice := t.cluster, newDice(t.dice.Uint64())
	injector.Go(func() { t.injectClusterFaults(ctx, injectorDice, cluster) })
	for left := clusterLifespan/8 + t.dice.IntN(clusterLifespan*7/8); left > 0 && sleep(ctx, t.dice.upTo(500*time.Millisecond)); left-- {
		t.request(ctx)
	}
}

func (t *tenant) replaceCluster(ctx context.Context, withProject bool) error {
	t.history.Allow(history.ClusterDeletion, t.cluster.UID)
	if withProject {
		t.requests.add("delete the Project")
		if err := t.closeProject(ctx); err != nil {
			return err
		}
		if err := t.openProject(ctx); err != nil {
			return err
		}
	} else {
		t.requests.add("delete the cluster")
		source := t.objects.Of(sandbox.NewKdcCluster(t.project, clusterName))
		if err := untilGone(ctx, func(ctx context.Context) error { return source.Delete(ctx, clusterName, metav1.DeleteOptions{}) }); err != nil {
			return err
		}
	}
	return t.openCluster(ctx)
}

func (t *tenant) openProject(ctx context.Context) error {
	var namespace *corev1.Namespace
	if err := until(ctx, func(ctx context.Context) (err error) {
		if err = t.sandbox.AddProject(ctx, t.project); err == nil {
			namespace, err = t.kube.CoreV1().Namespaces().Get(ctx, t.project, metav1.GetOptions{})
		}
		return err
	}); err != nil {
		return err
	}
	config, err := t.sandbox.Config(sandbox.Admin.Context(t.project))
	if err != nil {
		return err
	}
	t.routes = []services.ServicesV1alpha1Interface{services.NewForConfigOrDie(config)}
	for _, hub := range t.sandbox.Hubs() {
		direct := rest.CopyConfig(config)
		direct.Host = hub.Config().Host
		t.routes = append(t.routes, services.NewForConfigOrDie(direct))
	}
	if t.objects, err = kube.NewClient(config); err != nil {
		return err
	}
	t.stopWatches = t.watchViews(namespace.UID)
	return nil
}

func (t *tenant) closeProject(ctx context.Context) error {
	defer t.stopWatches()
	t.history.DeletingProject(t.project)
	return untilGone(ctx, func(ctx context.Context) error {
		return t.kube.CoreV1().Namespaces().Delete(ctx, t.project, metav1.DeleteOptions{})
	})
}

func (t *tenant) openCluster(ctx context.Context) error {
	return until(ctx, func(ctx context.Context) (err error) {
		if t.cluster, err = t.sandbox.AddCluster(ctx, t.project, clusterName); err == nil {
			t.inside, err = kubernetes.NewForConfig(t.cluster.Config())
		}
		return err
	})
}

func (t *tenant) mendNetwork(ctx context.Context) error {
	if t.cluster == nil {
		return nil
	}
	return t.cluster.SetNetworkFault(ctx, network.Healthy)
}

func (t *tenant) planeName() string { return "dp-" + string(t.cluster.UID) }

func (t *tenant) isAccepting(ctx context.Context) error {
	plane, err := t.hub.ServiceDataPlanes().Get(ctx, t.planeName(), metav1.GetOptions{})
	if err == nil && !meta.IsStatusConditionTrue(plane.Status.Conditions, v1alpha1.ConditionAcceptingPlacements) {
		return fmt.Errorf("the plane of %s waits for %v", t.project, plane.Status.Blockers)
	}
	return err
}

func untilGone(ctx context.Context, remove func(context.Context) error) error {
	return until(ctx, func(ctx context.Context) error {
		if err := remove(ctx); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is still there"))
		}
		return nil
	})
}
