package kubedc

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var kdcClusterKind = schema.GroupKind{Group: "k8s.kube-dc.com", Kind: "KdcCluster"}

// KdcClusters are the tenants' clusters.
var KdcClusters = Resource[Cluster]{
	GroupResource: schema.GroupResource{Group: kdcClusterKind.Group, Resource: "kdcclusters"},
	Versions:      []string{"v1alpha1"},
	Parse:         parseCluster,
}

// Cluster is a KdcCluster.
type Cluster struct {
	Name     string
	UID      types.UID
	Deleting bool
	// ClusterAPI is spec.enableClusterAPI.
	ClusterAPI bool
	OptIn      OptIn
	// Families are the annotated families, sorted and in lower case.
	Families []string
}

// OptIn is what a KdcCluster's data-plane annotation says.
type OptIn int

const (
	// OptInAbsent is a cluster without the annotation.
	OptInAbsent OptIn = iota
	// OptInUnrecognized is any value but "enabled". It is no consent.
	OptInUnrecognized
	// OptInEnabled is consent.
	OptInEnabled
)

func parseCluster(object *unstructured.Unstructured) Cluster {
	annotations := object.GetAnnotations()
	clusterAPI, _, _ := unstructured.NestedBool(object.Object, "spec", "enableClusterAPI")
	return Cluster{
		Name:       object.GetName(),
		UID:        object.GetUID(),
		Deleting:   object.GetDeletionTimestamp() != nil,
		ClusterAPI: clusterAPI,
		OptIn:      parseOptIn(annotations),
		Families:   parseFamilies(annotations[v1alpha1.AnnotationFamilies]),
	}
}

func parseOptIn(annotations map[string]string) OptIn {
	value, annotated := annotations[v1alpha1.AnnotationDataPlane]
	switch {
	case !annotated:
		return OptInAbsent
	case strings.EqualFold(strings.TrimSpace(value), v1alpha1.Enabled):
		return OptInEnabled
	default:
		return OptInUnrecognized
	}
}

// parseFamilies forgives case, spaces, empty items and repeats. It drops an item that is not a valid family name.
func parseFamilies(annotation string) []string {
	var families []string
	for item := range strings.SplitSeq(annotation, ",") {
		family := strings.ToLower(strings.TrimSpace(item))
		if len(validation.IsDNS1123Label(family)) == 0 {
			families = append(families, family)
		}
	}
	slices.Sort(families)
	return slices.Compact(families)
}

// ClusterReference names a KdcCluster as the subject of an Event.
func ClusterReference(namespace, name string, uid types.UID) *corev1.ObjectReference {
	apiVersion, kind := kdcClusterKind.WithVersion(KdcClusters.Versions[0]).ToAPIVersionAndKind()
	return &corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name, UID: uid}
}
