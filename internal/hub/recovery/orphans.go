package recovery

import (
	"context"
	"fmt"
	"path"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Projects reads namespaces without a cache, as *management.Projects does.
type Projects interface {
	ReadProject(ctx context.Context, namespace string) (kubedc.Project, observed.Presence, error)
}

// evictOrphans removes the objects of Projects that were deleted after the snapshot.
// A new namespace of the same name would otherwise inherit them. Their planes and
// dispositions stay, and the instance of a removed service is retained.
func (s Store) evictOrphans(ctx context.Context) error {
	api := s.Client.ServicesV1alpha1()
	planes, err := api.ServiceDataPlanes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	withPlane := sets.New[types.UID]()
	for _, plane := range planes.Items {
		withPlane.Insert(plane.Spec.Source.ProjectUID)
	}

	projects := map[string]kubedc.Project{}
	for resource, objects := range map[string]*pager.ListPager{
		"servicedataplanegrants": pagerOf(api.ServiceDataPlaneGrants(metav1.NamespaceAll).List),
		"managedservices":        pagerOf(api.ManagedServices(metav1.NamespaceAll).List),
		"servicebindings":        pagerOf(api.ServiceBindings(metav1.NamespaceAll).List),
		"serviceoperations":      pagerOf(api.ServiceOperations(metav1.NamespaceAll).List),
		"servicebackups":         pagerOf(api.ServiceBackups(metav1.NamespaceAll).List),
	} {
		if err := objects.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			object, err := meta.Accessor(item)
			if err != nil {
				return err
			}
			project, read := projects[object.GetNamespace()]
			if !read {
				if project, _, err = s.Projects.ReadProject(ctx, object.GetNamespace()); err != nil {
					return err
				}
				projects[object.GetNamespace()] = project
			}
			if !orphaned(object, project, withPlane) {
				return nil
			}
			return s.evict(ctx, resource, object)
		}); err != nil {
			return fmt.Errorf("checking %s against their Projects: %w", resource, err)
		}
	}
	return nil
}

func pagerOf[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) *pager.ListPager {
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
}

// orphaned reports whether the object's namespace is gone (the zero Project) or is
// newer than the object. The two creation times come from different clocks. So they
// are compared only for a Project without a plane, where nothing has been placed.
func orphaned(object metav1.Object, project kubedc.Project, withPlane sets.Set[types.UID]) bool {
	return project.UID == "" || (!withPlane.Has(project.UID) && object.GetCreationTimestamp().Time.Before(project.CreatedAt))
}

// evict deletes from etcd directly, because the API cannot remove a finalizer in a namespace that does not exist.
func (s Store) evict(ctx context.Context, resource string, object metav1.Object) error {
	revision, err := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	if err != nil {
		return err
	}
	key := path.Join(s.Prefix, v1alpha1.GroupName, resource, object.GetNamespace(), object.GetName())
	reply, err := s.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).Then(clientv3.OpDelete(key)).Commit()
	if err != nil {
		return err
	}
	if !reply.Succeeded {
		return fmt.Errorf("%s has changed since it was listed", klog.KObj(object))
	}
	klog.InfoS("Removed an object of a Project that was deleted after the snapshot", "resource", resource, "object", klog.KObj(object))
	return nil
}
