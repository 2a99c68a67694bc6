package registry

import (
	"bufio"
	"encoding/json"
	"io"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/program/printable"
)

const (
	listChunkBytes = 16 << 10

	// The library's errors repeat the values that they refuse, whatever their size.
	maxErrorBytes = 4096
	maxCauses     = 50
	maxCauseBytes = 1024
)

// responseEncoder writes a list one item at a time, so a request needs memory for only
// one item. The library streams only compact JSON lists: it buffers YAML, indented JSON
// and tables whole, and cannot use an itemCache. responseEncoder also shortens errors.
type responseEncoder struct {
	runtime.Serializer
	format format
	items  *itemCache
}

func (e responseEncoder) Encode(obj runtime.Object, w io.Writer) error {
	switch typed := obj.(type) {
	case runtime.CacheableObject:
		return typed.CacheEncode(e.Identifier(), e.Encode, w)
	case *metav1.Status:
		obj = shortened(typed)
	}
	empty, key, items := splitList(obj)
	document, err := json.Marshal(empty)
	if err != nil {
		return err
	}
	if items.Len() == 0 {
		return e.format.writeDocument(w, document)
	}
	head, tail, err := e.format.aroundItems(document, key)
	if err != nil {
		return err
	}
	// The library waits to see whether a response is worth compressing only if the first write is very short.
	if _, err := w.Write(head[:1]); err != nil {
		return err
	}
	// The writer keeps its first error, and returns it from every later call.
	out := bufio.NewWriterSize(w, listChunkBytes)
	_, _ = out.Write(head[1:])
	kind := obj.GetObjectKind().GroupVersionKind()
	for i := range items.Len() {
		item, err := e.items.encode(kind, items.Index(i).Addr().Interface())
		if err != nil {
			return err
		}
		if err := e.format.writeItem(out, item, i == 0); err != nil {
			return err
		}
	}
	_, _ = out.Write(tail)
	return out.Flush()
}

// splitList returns a copy of a list or table without its items, the items' JSON key,
// and the items. Any other object is returned whole, with no items.
func splitList(obj runtime.Object) (empty any, key string, items reflect.Value) {
	fieldName, key := "Items", "items"
	if _, isTable := obj.(*metav1.Table); isTable {
		fieldName, key = "Rows", "rows"
	}
	if _, isList := obj.(metav1.ListMetaAccessor); isList {
		list := reflect.ValueOf(obj).Elem()
		if items := list.FieldByName(fieldName); items.IsValid() && items.Len() > 0 {
			copied := reflect.New(list.Type())
			copied.Elem().Set(list)
			copied.Elem().FieldByName(fieldName).SetLen(0)
			return copied.Interface(), key, items
		}
	}
	return obj, "", reflect.ValueOf([]any{})
}

func shortened(status *metav1.Status) *metav1.Status {
	status = status.DeepCopy()
	status.Message = printable.Shorten(status.Message, maxErrorBytes)
	if details := status.Details; details != nil {
		details.Name = printable.Shorten(details.Name, maxCauseBytes)
		details.Causes = details.Causes[:min(len(details.Causes), maxCauses)]
		for i := range details.Causes {
			cause := &details.Causes[i]
			cause.Field, cause.Message = printable.Shorten(cause.Field, maxCauseBytes), printable.Shorten(cause.Message, maxCauseBytes)
		}
	}
	return status
}
