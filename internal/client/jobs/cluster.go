package jobs

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ClusterResource is the resource of the KdcClusters.
var ClusterResource = kubedc.KdcClusters.WithVersion(kubedc.KdcClusters.Versions[0])

// Cluster is a KdcCluster, read as the hub reads it.
type Cluster struct {
	kubedc.Cluster
	source *unstructured.Unstructured
}

func (c Cluster) optedIn() bool { return c.OptIn == kubedc.OptInEnabled }

// Clusters returns the Project's KdcClusters.
func (p Project) Clusters(ctx context.Context) (clusters []Cluster, err error) {
	list, err := p.Objects.Resource(ClusterResource).Namespace(p.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		clusters = append(clusters, Cluster{Cluster: kubedc.KdcClusters.Parse(&list.Items[i]), source: &list.Items[i]})
	}
	return clusters, nil
}

// Cluster reads a KdcCluster. If there is none, the error names those that exist.
func (p Project) Cluster(ctx context.Context, name string) (Cluster, error) {
	source, err := p.Objects.Resource(ClusterResource).Namespace(p.Name).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return Cluster{Cluster: kubedc.KdcClusters.Parse(source), source: source}, nil
	} else if !Absent(err) {
		return Cluster{}, err
	}
	missing := failure("Project %s has no KdcCluster %q", p.Name, name)
	// The list only improves the message.
	if others, _ := p.Clusters(ctx); len(others) > 0 {
		return Cluster{}, missing.withFix("Its clusters are: %s", List(namesOf(others, func(c Cluster) string { return c.Name })))
	}
	return Cluster{}, missing.withFix("Name the cluster's Project with -n.")
}

// annotate removes the keys whose value is nil. The UID in the patch makes it
// fail on a cluster that has been recreated meanwhile.
func (p Project) annotate(ctx context.Context, c Cluster, annotations map[string]*string, dryRun []string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": c.UID, "annotations": annotations}})
	if err != nil {
		return err
	}
	_, err = p.Objects.Resource(ClusterResource).Namespace(p.Name).Patch(ctx, c.Name, types.MergePatchType, patch, patchOptions(dryRun))
	return NeedsRole(err, "Ask an admin of Project "+p.Name+" to do this.")
}

func optInAnnotations(families []string) map[string]*string {
	return map[string]*string{
		v1alpha1.AnnotationDataPlane: new(v1alpha1.Enabled),
		v1alpha1.AnnotationFamilies:  new(strings.Join(families, ",")),
	}
}

// withOptIn returns the whole cluster with the opt-in added. A manifest with only the
// annotations would remove the spec in a client-side apply.
func (c Cluster) withOptIn(families []string) *unstructured.Unstructured {
	manifest, annotations := c.source.DeepCopy(), map[string]string{}
	maps.Copy(annotations, c.source.GetAnnotations())
	for key, value := range optInAnnotations(families) {
		annotations[key] = *value
	}
	manifest.SetAnnotations(annotations)
	return manifest
}

// Plane returns nil for a cluster that has none.
func (p Project) Plane(ctx context.Context, cluster types.UID) (*v1alpha1.DataPlane, error) {
	plane, err := p.Hub.DataPlanes(p.Name).Get(ctx, v1alpha1.DataPlaneName(cluster), metav1.GetOptions{})
	if Absent(err) {
		return nil, nil
	}
	return plane, err
}
