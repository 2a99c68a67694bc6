package server_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/apitesting/roundtrip"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
	"github.com/servicehub/servicehub/test/apitest"
)

// fixtures has a folder for each release, with a file for each etcd key.
const fixtures = "testdata/stored"

var (
	update = flag.Bool("update", false, "Rewrite the fixtures of the release under development.")
	check  = apitest.Check
)

var prunedKey = ledger.IdempotencyKey{Project: v1alpha1.Incarnation{Name: "namespace", UID: "uid"}, Service: "service", Key: "key"}

// stored maps etcd keys, less the prefix, to their values.
type stored map[string][]byte

func TestTodaysHubReadsWhatEveryReleaseStored(t *testing.T) {
	releases, err := os.ReadDir(fixtures)
	check(t, err)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			s, values := servertest.Start(t), load(t, release.Name())
			for key, value := range values {
				_, err := s.Etcd.Put(t.Context(), path.Join(servertest.Prefix, key), string(value))
				check(t, err)
			}
			for key, value := range values {
				got := leaves(t, readBack(t, s, key))
				for field, want := range leaves(t, value) {
					if got[field] != want {
						t.Errorf("%s: %s was stored as %s, and reads as %q", key, field, want, got[field])
					}
				}
			}
		})
	}
}

func TestEveryStoredFieldHasAFixture(t *testing.T) {
	today := fullyPopulated(t)
	if *update {
		save(t, version.Version, today)
	}
	saved := load(t, version.Version)
	for key, value := range today {
		fixture, exists := saved[key]
		if !exists {
			t.Errorf("%s has no fixture", key)
			continue
		}
		covered := leaves(t, fixture)
		for field := range leaves(t, value) {
			if value, exists := covered[field]; !exists || value == "<nil>" {
				t.Errorf("the fixture of %s lacks %s", key, field)
			}
		}
	}
	if t.Failed() {
		t.Log("Run: go test ./internal/hub/server -run Fixture -update")
	}
}

func booksOf(s *servertest.Server) ledger.Books {
	return ledger.NewBooks(s.Etcd, path.Join(servertest.Prefix, "ledger"))
}

// readBack returns what the API or the ledger makes of a key, in the key's own form.
func readBack(t *testing.T, s *servertest.Server, key string) []byte {
	t.Helper()
	parts := strings.Split(key, "/")
	name := parts[len(parts)-1]
	switch parts[0] {
	case v1alpha1.GroupName:
		request := s.Client.ServicesV1alpha1().RESTClient().Get().Resource(parts[1]).Name(name)
		body, err := request.NamespaceIfScoped(parts[2], len(parts) == 4).DoRaw(t.Context())
		if err != nil {
			t.Fatalf("%s: %v", key, err)
		}
		return body
	case "ledger":
		book, err := booksOf(s).Of(t.Context(), types.UID(parts[1]))
		check(t, err)
		record, err := json.Marshal(map[string]any{"version": 1, "reservation": book.Reservations[types.UID(name)], "inventory": book.Inventories[name]})
		check(t, err)
		return record
	case "ledger-collected":
		if collected, err := booksOf(s).Collected(t.Context(), types.UID(name)); !collected {
			t.Errorf("%s does not count as a mark: %v", key, err)
		}
		return nil
	case "ledger-operations":
		pruned, err := booksOf(s).PrunedOperations(t.Context(), prunedKey)
		if err != nil || len(pruned) != 1 {
			t.Fatalf("%s reads as %v, %v", key, pruned, err)
		}
		record, err := json.Marshal(map[string]any{"version": 1, "operation": pruned[0]})
		check(t, err)
		return record
	default:
		t.Fatalf("nothing reads %s", key)
		return nil
	}
}

// fullyPopulated is what today's code stores when every field is set.
func fullyPopulated(t *testing.T) stored {
	s, values := servertest.Start(t), stored{}
	scheme := runtime.NewScheme()
	check(t, v1alpha1.AddToScheme(scheme))
	scheme.AddKnownTypes(v1alpha1.SchemeGroupVersion, &inventoryHolder{})
	filled := func(kind string) runtime.Object {
		obj, err := roundtrip.CompatibilityTestObject(scheme, v1alpha1.SchemeGroupVersion.WithKind(kind), map[reflect.Type]roundtrip.FillFunc{
			reflect.TypeFor[*resource.Quantity](): func(_ string, n int, obj any) {
				*obj.(*resource.Quantity) = *resource.NewQuantity(int64(n*n)<<20, resource.BinarySI)
			},
			reflect.TypeFor[*metav1.Time](): func(_ string, n int, obj any) {
				obj.(*metav1.Time).Time = time.Date(2030+n, time.January, 2, 3, 4, 5, 0, time.UTC)
			},
			reflect.TypeFor[*runtime.RawExtension](): func(name string, _ int, obj any) {
				obj.(*runtime.RawExtension).Raw = fmt.Appendf(nil, `{%q:{"list":[1,"two"]}}`, name)
			},
			// Kubernetes keeps these fields readable.
			reflect.TypeFor[*metav1.ObjectMeta](): func(_ string, _ int, obj any) {
				*obj.(*metav1.ObjectMeta) = metav1.ObjectMeta{Name: "name", UID: "uid", Generation: 1, Finalizers: []string{"example.com/finalizer"}}
			},
		})
		check(t, err)
		return obj
	}

	served, err := s.Client.Discovery().ServerResourcesForGroupVersion(v1alpha1.SchemeGroupVersion.String())
	check(t, err)
	for _, r := range served.APIResources {
		if !slices.Contains(r.Verbs, "create") {
			continue
		}
		obj := filled(r.Kind)
		object := obj.(metav1.Object)
		if r.Namespaced {
			object.SetNamespace("namespace")
		}
		values[path.Join(v1alpha1.GroupName, r.Name, object.GetNamespace(), object.GetName())], err =
			runtime.Encode(registry.Codecs.LegacyCodec(v1alpha1.SchemeGroupVersion), obj)
		check(t, err)
	}

	// A key that does not exist has the create revision 0, so the ledger's check of the election passes.
	books := ledger.New(booksOf(s), election.Leadership{Key: "/none"})
	reservation := filled("ServiceDisposition").(*v1alpha1.ServiceDisposition).Spec
	reservation.Reserved.Instances = 1
	check(t, errors.Join(
		books.Restore(t.Context(), reservation),
		books.MarkCollected(t.Context(), "service"),
		books.RememberOperation(t.Context(), prunedKey, operation.Prune(filled("ServiceOperation").(*v1alpha1.ServiceOperation))),
		books.SetInventory(t.Context(), reservation.Project, "plane", &filled("inventoryHolder").(*inventoryHolder).Inventory),
	))
	written, err := s.Etcd.Get(t.Context(), path.Join(servertest.Prefix, "ledger"), clientv3.WithPrefix())
	check(t, err)
	for _, record := range written.Kvs {
		values[strings.TrimPrefix(string(record.Key), servertest.Prefix+"/")] = record.Value
	}
	return values
}

// inventoryHolder lets the library fill an Inventory, which is no API object.
type inventoryHolder struct {
	metav1.TypeMeta
	Inventory accounting.Inventory
}

func (h *inventoryHolder) DeepCopyObject() runtime.Object { return new(*h) }

// leaves maps the path of each scalar in a JSON document to its value.
func leaves(t *testing.T, document []byte) map[string]string {
	t.Helper()
	all := map[string]string{}
	var walk func(at string, value any)
	walk = func(at string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				walk(at+"."+name, member)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", at, i), item)
			}
		default:
			all[at] = fmt.Sprintf("%#v", value)
		}
	}
	if len(document) > 0 {
		var root any
		check(t, json.Unmarshal(document, &root))
		walk("", root)
	}
	return all
}

func load(t *testing.T, release string) stored {
	t.Helper()
	folder, values := os.DirFS(filepath.Join(fixtures, release)), stored{}
	err := fs.WalkDir(folder, ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			values[key], err = fs.ReadFile(folder, key)
		}
		return err
	})
	if err != nil {
		t.Errorf("release %s has no fixtures: %v", release, err)
	}
	return values
}

func save(t *testing.T, release string, values stored) {
	t.Helper()
	check(t, os.RemoveAll(filepath.Join(fixtures, release)))
	for key, value := range values {
		file := filepath.Join(fixtures, release, key)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, value, 0o644)))
	}
}
