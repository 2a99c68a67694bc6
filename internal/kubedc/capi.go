package kubedc

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// LabelProvider, on a CAPI Cluster, selects the ProviderProfile.
const LabelProvider = "kube-dc.com/infrastructure-provider"

var capiClusterKind = schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}

// CAPIClusters are Cluster API's Clusters. Each has the name of its KdcCluster.
var CAPIClusters = Resource[CAPICluster]{
	GroupResource: schema.GroupResource{Group: capiClusterKind.Group, Resource: "clusters"},
	Versions:      []string{"v1beta2", "v1beta1"},
	Parse:         parseCAPICluster,
}

// CAPICluster is the first link of a Chain.
type CAPICluster struct {
	uid      types.UID
	deleting bool
	// kdcClusters are the UIDs of the owning KdcClusters. Kube-DC does not always set an owner.
	kdcClusters []types.UID
	// controlPlane is empty unless controlPlaneRef names a KamajiControlPlane in the same namespace.
	controlPlane string
	provider     string
	families     []string
	// selection has every label under v1alpha1.FamilyLabelPrefix.
	selection map[string]string
}

func parseCAPICluster(object *unstructured.Unstructured) CAPICluster {
	labels := object.GetLabels()
	cluster := CAPICluster{
		uid:          object.GetUID(),
		deleting:     object.GetDeletionTimestamp() != nil,
		kdcClusters:  owners(object, kdcClusterKind),
		controlPlane: kamajiReference(object),
		provider:     labels[LabelProvider],
	}
	for key, value := range labels {
		family, ok := strings.CutPrefix(key, v1alpha1.FamilyLabelPrefix)
		if !ok {
			continue
		}
		if cluster.selection == nil {
			cluster.selection = map[string]string{}
		}
		if cluster.selection[key] = value; value == v1alpha1.Enabled {
			cluster.families = append(cluster.families, family)
		}
	}
	slices.Sort(cluster.families)
	return cluster
}

// kamajiReference reads controlPlaneRef, which has an apiGroup in v1beta2, and an apiVersion and a namespace in v1beta1.
func kamajiReference(cluster *unstructured.Unstructured) string {
	field := func(name string) string { return stringAt(cluster, "spec", "controlPlaneRef", name) }
	target := schema.FromAPIVersionAndKind(field("apiVersion"), field("kind")).GroupKind()
	if group := field("apiGroup"); group != "" {
		target.Group = group
	}
	elsewhere := field("namespace") != "" && field("namespace") != cluster.GetNamespace()
	if target != kamajiControlPlaneKind || elsewhere || len(validation.IsDNS1123Subdomain(field("name"))) > 0 {
		return ""
	}
	return field("name")
}

// owners returns the owners of a kind, whatever their version and whether or not they are controllers.
func owners(object metav1.Object, kind schema.GroupKind) []types.UID {
	var uids []types.UID
	for _, owner := range object.GetOwnerReferences() {
		if schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == kind {
			uids = append(uids, owner.UID)
		}
	}
	return uids
}

// controller returns the object's controller if it is of that kind.
func controller(object metav1.Object, kind schema.GroupKind) types.UID {
	owner := metav1.GetControllerOf(object)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != kind {
		return ""
	}
	return owner.UID
}
