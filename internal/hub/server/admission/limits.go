package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/hub/server/fieldcheck"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// These keep one Project from filling the hub's etcd.
const (
	maxObjectsPerKind = 1000
	maxObjectBytes    = 64 << 10
	maxProjectBytes   = 16 << 20
)

// ObjectKey names an object within a Project.
type ObjectKey struct {
	Resource, Name string
}

// StoredSizes returns the size in etcd of each object of the resources in a namespace.
type StoredSizes func(ctx context.Context, namespace string, resources []string) (map[ObjectKey]int, error)

// checkContent applies the limits of package fieldcheck to the whole object, since several
// patches can add up to more than one request may hold. If the stored object already breaks
// a limit, as one from an earlier software release may, only the changed parts are checked.
func (p *Plugin) checkContent(_ context.Context, w write) error {
	obj, old := w.GetObject(), w.GetOldObject()
	if hasFreeForm := w.isTo(projectResources...) || w.isTo("managedserviceclasses"); !hasFreeForm || w.byHub || obj == nil {
		return nil
	}
	encoded := encode(obj)
	errs := fieldcheck.Object(obj, encoded)
	if len(errs) > 0 && old != nil {
		if stored := encode(old); len(fieldcheck.Object(old, stored)) > 0 {
			errs = fieldcheck.Object(obj, fieldcheck.Changed(encoded, stored))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(w.GetKind().GroupKind(), w.subject().GetName(), errs)
}

// enforceLimits lets through any update that does not grow its object, so that a Project at a limit can still clean up.
func (p *Plugin) enforceLimits(ctx context.Context, w write) error {
	if !w.isTo(projectResources...) || w.byHub || w.GetObject() == nil {
		return nil
	}
	size, oldSize := len(encode(w.GetObject())), len(encode(w.GetOldObject()))
	if size <= oldSize {
		return nil
	}
	if size > maxObjectBytes {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the object has %d bytes and a Project may store %d KiB in one; shorten its annotations or parameters", size, maxObjectBytes>>10))
	}

	key := ObjectKey{Resource: w.GetResource().Resource, Name: w.subject().GetName()}
	// Join before reading the stored sizes. A write that commits in between is then counted by at least one of the two.
	pending := p.inFlight.join(ctx, w.GetNamespace(), key, size)
	sizes, err := p.Stored(ctx, w.GetNamespace(), projectResources)
	if err != nil {
		return apierrors.NewServiceUnavailable("cannot measure what the Project stores; try again: " + err.Error())
	}
	for _, other := range pending {
		sizes[other.key] = max(sizes[other.key], other.size)
	}

	var count, total int
	for other, size := range sizes {
		total += size
		if other.Resource == key.Resource {
			count++
		}
	}
	switch {
	case oldSize == 0 && count > maxObjectsPerKind:
		return w.overLimit("a Project may have at most %d %s; delete some first", maxObjectsPerKind, key.Resource)
	case total > maxProjectBytes:
		return w.overLimit("a Project may store at most %d MiB in all; delete or shorten some of its objects first", maxProjectBytes>>20)
	default:
		return nil
	}
}

func (w write) overLimit(format string, args ...any) error {
	refused := apierrors.NewForbidden(w.GetResource().GroupResource(), w.subject().GetName(), fmt.Errorf(format, args...))
	refused.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: v1alpha1.CauseProjectLimit}}
	return refused
}

func encode(obj runtime.Object) []byte {
	if obj == nil {
		return nil
	}
	// The object was decoded from JSON, so it encodes.
	encoded, _ := json.Marshal(obj)
	return encoded
}

// inFlight holds this replica's admitted writes until their requests end, so that concurrent ones count each other.
type inFlight struct {
	mu     sync.Mutex
	writes map[*pendingWrite]bool
}

type pendingWrite struct {
	namespace string
	key       ObjectKey
	size      int
}

// join adds a write, and returns all pending writes of its namespace, including the new one.
func (f *inFlight) join(request context.Context, namespace string, key ObjectKey, size int) []*pendingWrite {
	joined := &pendingWrite{namespace: namespace, key: key, size: size}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writes == nil {
		f.writes = map[*pendingWrite]bool{}
	}
	f.writes[joined] = true
	context.AfterFunc(request, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.writes, joined)
	})

	var pending []*pendingWrite
	for write := range f.writes {
		if write.namespace == namespace {
			pending = append(pending, write)
		}
	}
	return pending
}
