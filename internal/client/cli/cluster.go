package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// cluster is a KdcCluster, read as the hub reads it.
type cluster struct {
	kubedc.Cluster
	source *unstructured.Unstructured
}

func (c cluster) optedIn() bool { return c.OptIn == kubedc.OptInEnabled }

func (s *session) clusters() dynamic.ResourceInterface {
	return s.objects.Resource(kubedc.KdcClusters.WithVersion(kubedc.KdcClusters.Versions[0])).Namespace(s.project)
}

func (s *session) readCluster(ctx context.Context, name string) (cluster, error) {
	source, err := s.clusters().Get(ctx, name, metav1.GetOptions{})
	if absent(err) {
		return cluster{}, s.noSuchCluster(ctx, name)
	} else if err != nil {
		return cluster{}, err
	}
	return cluster{Cluster: kubedc.KdcClusters.Parse(source), source: source}, nil
}

func (s *session) noSuchCluster(ctx context.Context, name string) error {
	p := failure("Project %s has no KdcCluster %q", s.project, name)
	if names, err := namesIn(ctx, s.clusters()); err == nil && len(names) > 0 {
		return p.withFix("Its clusters are: %s", strings.Join(names, ", "))
	}
	return p.withFix("Name the cluster's Project with -n.")
}

func namesIn(ctx context.Context, resource dynamic.ResourceInterface) ([]string, error) {
	list, err := resource.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	return names, nil
}

// annotate removes the keys whose value is nil. The UID in the patch makes it
// fail on a cluster that has been recreated meanwhile.
func (s *session) annotate(ctx context.Context, c cluster, annotations map[string]*string, dryRun []string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": c.UID, "annotations": annotations}})
	if err != nil {
		return err
	}
	_, err = s.clusters().Patch(ctx, c.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun})
	return needsRole(err, "Ask an admin of Project "+s.project+" to run this.")
}

func optInAnnotations(families []string) map[string]*string {
	return map[string]*string{
		v1alpha1.AnnotationDataPlane: new(v1alpha1.Enabled),
		v1alpha1.AnnotationFamilies:  new(strings.Join(families, ",")),
	}
}

// manifest returns the whole cluster with the opt-in added. A manifest with only the
// annotations would remove the spec in a client-side apply.
func (c cluster) manifest(families []string) *unstructured.Unstructured {
	annotations := map[string]string{}
	maps.Copy(annotations, c.source.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	for key, value := range optInAnnotations(families) {
		annotations[key] = *value
	}
	manifest := &unstructured.Unstructured{Object: map[string]any{"spec": c.source.Object["spec"]}}
	manifest.SetGroupVersionKind(c.source.GroupVersionKind())
	manifest.SetNamespace(c.source.GetNamespace())
	manifest.SetName(c.Name)
	manifest.SetLabels(c.source.GetLabels())
	manifest.SetAnnotations(annotations)
	return manifest
}

// readPlane returns nil for a cluster that has none.
func (s *session) readPlane(ctx context.Context, cluster types.UID) (*v1alpha1.DataPlane, error) {
	plane, err := s.hub.DataPlanes(s.project).Get(ctx, v1alpha1.DataPlaneName(cluster), metav1.GetOptions{})
	if absent(err) {
		return nil, nil
	}
	return plane, err
}

func (s *session) readConsentState(ctx context.Context, name string) (st consentState, err error) {
	if st.cluster, err = s.readCluster(ctx, name); err != nil {
		return st, err
	}
	// The hub writes a plane before its grants. Reading in the opposite order ensures that the plane is not older than the grants.
	grants, err := s.hub.ServiceDataPlaneGrants(s.project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return st, err
	}
	st.grants = grants.Items
	st.plane, err = s.readPlane(ctx, st.cluster.UID)
	return st, err
}

func (s *session) offeredFamilies(ctx context.Context) ([]string, error) {
	offerings, err := s.hub.ServiceOfferings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var families []string
	for _, offering := range offerings.Items {
		families = append(families, offering.Spec.Family)
	}
	return union(families), nil
}

// union returns the distinct items, sorted.
func union(sets ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(sets...))))
}

func without(set, others []string) []string {
	return slices.DeleteFunc(slices.Clone(set), func(item string) bool { return slices.Contains(others, item) })
}
