// Package crds defines the kinds of the systems that the sandbox plays.
package crds

import (
	"context"
	"fmt"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// The kinds, at the versions of the stand-in definitions.
var (
	KdcCluster         = kube.Kind{Group: "k8s.kube-dc.com", Version: "v1alpha1", Kind: "KdcCluster"}
	BucketClaim        = kube.Kind{Group: "objectbucket.io", Version: "v1alpha1", Kind: "ObjectBucketClaim"}
	ClusterProfile     = kube.Kind{Group: "config.projectsveltos.io", Version: "v1beta1", Kind: "ClusterProfile"}
	CAPICluster        = kube.Kind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Cluster"}
	KamajiControlPlane = kube.Kind{Group: "controlplane.cluster.x-k8s.io", Version: "v1alpha2", Kind: "KamajiControlPlane"}
	TenantControlPlane = kube.Kind{Group: "kamaji.clastix.io", Version: "v1alpha1", Kind: "TenantControlPlane"}
	PostgresCluster    = kube.Kind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Cluster"}
	Backup             = kube.Kind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Backup"}
	ScheduledBackup    = kube.Kind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "ScheduledBackup"}
	Database           = kube.Kind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Database"}
	ObjectStore        = kube.Kind{Group: "barmancloud.cnpg.io", Version: "v1", Kind: "ObjectStore"}
)

var definition = kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Set holds the definitions, by name, that take the place of stand-ins.
type Set map[string]*kube.Object

// Load reads the definitions in dir's YAML files. With no dir, every kind gets
// a stand-in.
func Load(dir string) (Set, error) {
	set := Set{}
	if dir == "" {
		return set, nil
	}
	objects, err := kube.Load(os.DirFS(dir), "*.y*ml")
	if err != nil {
		return nil, fmt.Errorf("read the CRDs in %s: %w", dir, err)
	}
	for _, object := range objects {
		if object.GetKind() == definition.Kind {
			set[object.GetName()] = object
		}
	}
	if len(set) == 0 {
		return nil, fmt.Errorf("%s holds no %s", dir, definition.Kind)
	}
	return set, nil
}

// Stored returns kind at the version that its definition stores. No conversion
// webhook runs in the sandbox, so that is the only version safe to write.
func (s Set) Stored(kind kube.Kind) kube.Kind {
	versions, _, _ := unstructured.NestedFieldNoCopy(s.definitionOf(kind).Object, "spec", "versions")
	list, _ := versions.([]any)
	for _, entry := range list {
		if version, ok := entry.(kube.Fields); ok && version["storage"] == true {
			kind.Version, _ = version["name"].(string)
		}
	}
	return kind
}

// Install defines kinds in a cluster and waits until they are served.
func (s Set) Install(ctx context.Context, client *kube.Client, kinds ...kube.Kind) error {
	for _, kind := range kinds {
		// A create costs the server far less than an apply of a large schema.
		object := s.definitionOf(kind)
		_, err := client.Of(object).Create(ctx, object, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			err = client.Apply(ctx, object)
		}
		if err != nil {
			return err
		}
	}
	for _, kind := range kinds {
		if err := client.AwaitCondition(ctx, s.definitionOf(kind), "Established"); err != nil {
			return err
		}
	}
	return nil
}

func (s Set) definitionOf(kind kube.Kind) *kube.Object {
	name := kind.Resource().GroupResource().String()
	if loaded, ok := s[name]; ok {
		return loaded
	}
	scope := "Namespaced"
	if kind == ClusterProfile {
		scope = "Cluster"
	}
	return definition.New("", name, kube.Fields{"spec": kube.Fields{
		"group": kind.Group,
		"scope": scope,
		"names": kube.Fields{"kind": kind.Kind, "plural": kind.Resource().Resource},
		"versions": []any{kube.Fields{
			"name": kind.Version, "served": true, "storage": true,
			"subresources": kube.Fields{"status": kube.Fields{}},
			"schema": kube.Fields{"openAPIV3Schema": kube.Fields{
				"type":                                 "object",
				"description":                          "The sandbox's stand-in for " + kind.Kind + ". It accepts any field.",
				"x-kubernetes-preserve-unknown-fields": true,
			}},
		}},
	}})
}
