package registry_test

import (
	"fmt"
	"path"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheStoreRefusesWhatWouldNotDecodeAgain(t *testing.T) {
	s := servertest.Start(t)
	service := apitest.Service("db")
	service.UID = ""
	service.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "m", Operation: metav1.ManagedFieldsOperationUpdate, Time: &metav1.Time{Time: time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC)},
	}}
	// Call the store directly, to bypass the checks on requests.
	for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
		_, err := s.Stores["managedservices"].(rest.StandardStorage).Create(request.WithNamespace(t.Context(), apitest.Project), service.DeepCopy(), nil, &metav1.CreateOptions{DryRun: dryRun})
		if !apierrors.IsInvalid(err) {
			t.Errorf("with the dry run %v: got %v, want it refused as invalid", dryRun, err)
		}
	}
	if _, err := s.Client.ServicesV1alpha1().ManagedServices(apitest.Project).Get(t.Context(), "db", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading it gives %v", err)
	}
}

func TestAnUnreadableRecordDoesNotAffectOthers(t *testing.T) {
	s := servertest.Start(t)
	ctx, services := t.Context(), s.Client.ServicesV1alpha1().ManagedServices(apitest.Project)
	const head = `{"kind":"ManagedService","apiVersion":"services.kube-dc.com/v1alpha1",`
	for i, value := range []string{
		head + `"metadata":{"name":"db","namespace":"acme","creationTimestamp":"10000-01-01T04:59:59Z"}}`,
		head + `"metadata":{"name":"another","namespace":"acme"}}`,
		`{"kind":"ServiceBinding","apiVersion":"services.kube-dc.com/v1alpha1","metadata":{"name":"db","namespace":"acme"}}`,
		"{}", "\x00\xff", "",
	} {
		created, err := services.Create(ctx, apitest.Service("db"), metav1.CreateOptions{})
		check(t, err)
		changes, err := services.Watch(ctx, metav1.ListOptions{ResourceVersion: created.ResourceVersion})
		check(t, err)
		defer changes.Stop()
		key := path.Join(servertest.Prefix, v1alpha1.GroupName, "managedservices", apitest.Project, "db")
		_, err = s.Etcd.Put(ctx, key, value)
		check(t, err)
		neighbour, err := services.Create(ctx, apitest.Service(fmt.Sprint("neighbour-", i)), metav1.CreateOptions{})
		check(t, err)

		for _, want := range []struct {
			event watch.EventType
			name  string
		}{{watch.Deleted, "db"}, {watch.Added, neighbour.Name}} {
			got := <-changes.ResultChan()
			if service, _ := got.Object.(*v1alpha1.ManagedService); got.Type != want.event || service.Name != want.name {
				t.Errorf("%q: the watch shows %+v, want %v", value, got, want)
			}
		}
		// The second list is read from etcd itself.
		for _, options := range []metav1.ListOptions{{}, {ResourceVersion: neighbour.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}} {
			if list, err := services.List(ctx, options); err != nil || len(list.Items) != i+1 {
				t.Errorf("%q: the list has %d items, %v; want the %d neighbours", value, len(list.Items), err, i+1)
			}
		}
		_, getErr := services.Get(ctx, "db", metav1.GetOptions{})
		_, patchErr := services.Patch(ctx, "db", types.MergePatchType, []byte(`{}`), metav1.PatchOptions{})
		for _, err := range []error{getErr, patchErr, services.Delete(ctx, "db", metav1.DeleteOptions{})} {
			if !apierrors.IsStoreReadError(err) {
				t.Errorf("%q: a request for the record gives %v", value, err)
			}
		}
		if names, err := s.Stores.Unreadable(ctx, "managedservices", ""); fmt.Sprint(names) != "[acme/db]" || registry.Readable("managedservices/acme/db", []byte(value)) {
			t.Errorf("%q: the unreadable records are %v, %v", value, names, err)
		}
		_, err = s.Etcd.Delete(ctx, key)
		check(t, err)
	}
}
