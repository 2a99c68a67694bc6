// Package tenanttest is a tenant API server in memory, for tests that need many
// clusters or one that misbehaves. It serves only what the connector asks for.
package tenanttest

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/servicehub/servicehub/internal/protocol"
)

// The collections that tests refer to.
const (
	Namespaces = "/api/v1/namespaces"
	ConfigMaps = Namespaces + "/" + protocol.Namespace + "/configmaps"
)

// Interceptor sees a request first, and returns true if it has answered it.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Tenant is an http.Handler.
type Tenant struct {
	mu        sync.Mutex
	objects   map[string]*unstructured.Unstructured // by path; never changed once stored
	history   []event                               // the resource version is its length
	changed   chan struct{}
	requests  []string
	intercept Interceptor
}

// event is kept encoded, because a benchmark's thousands of clusters each record every heartbeat.
type event struct {
	collection string
	line       []byte
}

// New returns a cluster that holds only kube-system.
func New() *Tenant {
	t := &Tenant{objects: map[string]*unstructured.Unstructured{}, changed: make(chan struct{})}
	t.AddNamespace("kube-system")
	return t
}

// AddNamespace creates a namespace, or replaces it by one with a new UID.
func (t *Tenant) AddNamespace(name string) {
	namespace := &unstructured.Unstructured{}
	namespace.SetName(name)
	namespace.SetUID(uuid.NewUUID())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(watch.Added, Namespaces, namespace)
}

// UID returns that of kube-system.
func (t *Tenant) UID() types.UID {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.objects[Namespaces+"/kube-system"].GetUID()
}

// Put writes a message, as the runner or a meddling administrator would.
func (t *Tenant) Put(ref protocol.Ref, payload string) {
	configMap := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{protocol.PayloadKey: payload}}}
	configMap.SetName(ref.Name())
	configMap.SetLabels(ref.ObjectMeta().Labels)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(watch.Modified, ConfigMaps, configMap)
}

// Payload returns a message, or "" if there is none.
func (t *Tenant) Payload(ref protocol.Ref) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	configMap := t.objects[ConfigMaps+"/"+ref.Name()]
	if configMap == nil {
		return ""
	}
	payload, _, _ := unstructured.NestedString(configMap.Object, "data", protocol.PayloadKey)
	return payload
}

// Remove deletes the object at a path, if there is one.
func (t *Tenant) Remove(objectPath string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.objects[objectPath]; o != nil {
		t.record(watch.Deleted, path.Dir(objectPath), o.DeepCopy())
	}
}

// Paths lists all objects.
func (t *Tenant) Paths() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.objects))
}

// Requests lists every request so far, as "METHOD path".
func (t *Tenant) Requests() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

// Changed returns a channel that is closed at the next change of any object.
func (t *Tenant) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}

// Intercept replaces the interceptor. Nil removes it.
func (t *Tenant) Intercept(i Interceptor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.intercept = i
}

func (t *Tenant) record(change watch.EventType, collection string, o *unstructured.Unstructured) {
	o.SetResourceVersion(strconv.Itoa(len(t.history) + 1))
	line, err := json.Marshal(map[string]any{"type": change, "object": o.Object})
	utilruntime.Must(err)
	t.history = append(t.history, event{collection, append(line, '\n')})
	if key := collection + "/" + o.GetName(); change == watch.Deleted {
		delete(t.objects, key)
	} else {
		t.objects[key] = o
	}
	close(t.changed)
	t.changed = make(chan struct{})
}

// IsWatch reports whether a request asks for a watch.
func IsWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func (t *Tenant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	t.requests = append(t.requests, r.Method+" "+r.URL.Path)
	intercept := t.intercept
	t.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case intercept != nil && intercept(w, r):
	case IsWatch(r):
		t.watch(w, r)
	case r.URL.Query().Has("dryRun"):
		t.dryRun(w)
	default:
		body := &unstructured.Unstructured{}
		_ = json.NewDecoder(r.Body).Decode(&body.Object) // reads have no body
		if result, err := t.answer(r.Method, r.URL.Path, body); err != nil {
			Refuse(w, err)
		} else {
			_ = json.NewEncoder(w).Encode(result) // the client may have gone
		}
	}
}

// dryRun refuses the canary namespace if the backup guard has its binding. The connector makes no other
// dry run.
func (t *Tenant) dryRun(w http.ResponseWriter) {
	const guard = "kube-dc-service-backup-guard"
	if slices.Contains(t.Paths(), "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/"+guard) {
		Refuse(w, apierrors.NewForbidden(schema.GroupResource{Resource: "namespaces"}, "canary", errors.New(guard)))
	}
}

// Refuse answers with a Status, as an API server does.
func Refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // the client may have gone
}

func (t *Tenant) answer(method, target string, body *unstructured.Unstructured) (any, *apierrors.StatusError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if method == http.MethodGet && (target == ConfigMaps || target == Namespaces) {
		return t.list(target), nil
	}
	if method == http.MethodPost {
		target += "/" + body.GetName()
	}
	collection, name, held := path.Dir(target), path.Base(target), t.objects[target]
	resource := schema.GroupResource{Resource: path.Base(collection)}
	switch {
	case method == http.MethodPost && held != nil:
		return nil, apierrors.NewAlreadyExists(resource, name)
	case method == http.MethodPost:
		t.record(watch.Added, collection, body)
		return body, nil
	case held == nil:
		return nil, apierrors.NewNotFound(resource, name)
	case method == http.MethodPut && body.GetResourceVersion() != "" && body.GetResourceVersion() != held.GetResourceVersion():
		return nil, apierrors.NewConflict(resource, name, nil)
	case method == http.MethodPut:
		t.record(watch.Modified, collection, body)
		return body, nil
	case method == http.MethodDelete:
		t.record(watch.Deleted, collection, held.DeepCopy())
	}
	return held, nil
}

func (t *Tenant) list(collection string) map[string]any {
	items := []*unstructured.Unstructured{}
	for key, o := range t.objects {
		// Namespaces are listed only to find guarded ones.
		if path.Dir(key) == collection && (collection != Namespaces || o.GetLabels()[protocol.BackupGuardLabel] != "") {
			items = append(items, o)
		}
	}
	return map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(t.history))}, "items": items}
}

func (t *Tenant) watch(w http.ResponseWriter, r *http.Request) {
	seen, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion")) // none means from the start
	for {
		t.mu.Lock()
		events, changed := t.history[min(seen, len(t.history)):], t.changed
		t.mu.Unlock()
		seen += len(events)
		for _, e := range events {
			if e.collection != r.URL.Path {
				continue
			}
			if _, err := w.Write(e.line); err != nil {
				return
			}
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
