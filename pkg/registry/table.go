package registry

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// column is one column of kubectl get, between the name and the age.
type column[T object] struct {
	definition metav1.TableColumnDefinition
	cell       func(T) any
}

func textColumn[T object, V ~string](name, description string, value func(T) V) column[T] {
	return newColumn(name, "string", description, func(obj T) string { return string(value(obj)) })
}

func numberColumn[T object](name, description string, value func(T) int64) column[T] {
	return newColumn(name, "integer", description, value)
}

func boolColumn[T object](name, description string, value func(T) bool) column[T] {
	return newColumn(name, "boolean", description, value)
}

func readyColumn[T object](description string, conditions func(T) []metav1.Condition) column[T] {
	return textColumn("Ready", description, func(obj T) metav1.ConditionStatus { return readyCondition(conditions(obj)).Status })
}

func listColumn[T object, V ~string](name, description string, values func(T) []V) column[T] {
	return textColumn(name, description, func(obj T) string {
		var items []string
		for _, value := range values(obj) {
			items = append(items, string(value))
		}
		return strings.Join(items, ",")
	})
}

func newColumn[T object, V any](name, openAPIType, description string, value func(T) V) column[T] {
	return column[T]{
		definition: metav1.TableColumnDefinition{Name: name, Type: openAPIType, Description: description},
		cell:       func(obj T) any { return value(obj) },
	}
}

// wide shows the column only with -o wide.
func (c column[T]) wide() column[T] {
	c.definition.Priority = 1
	return c
}

// table converts an object, or a list of them, to rows.
type table[T object] []column[T]

func (t table[T]) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	result := &metav1.Table{}
	if list, ok := obj.(metav1.ListInterface); ok {
		result.ListMeta = metav1.ListMeta{
			ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue(), RemainingItemCount: list.GetRemainingItemCount(),
		}
	} else {
		result.ResourceVersion = as[T](obj).GetResourceVersion()
	}
	if tableOptions, _ := options.(*metav1.TableOptions); tableOptions == nil || !tableOptions.NoHeaders {
		result.ColumnDefinitions = t.definitions()
	}

	var err error
	result.Rows, err = metatable.MetaToTableRow(obj, func(item runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
		cells := append(make([]any, 0, len(t)+2), name)
		for _, c := range t {
			cells = append(cells, c.cell(as[T](item)))
		}
		return append(cells, age), nil
	})
	return result, err
}

func (t table[T]) definitions() []metav1.TableColumnDefinition {
	definitions := []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name", Description: "The name of the object."}}
	for _, c := range t {
		definitions = append(definitions, c.definition)
	}
	return append(definitions, metav1.TableColumnDefinition{Name: "Age", Type: "string", Description: "The time since the object was created."})
}

// readyCondition returns the Ready condition, or an empty one.
func readyCondition(conditions []metav1.Condition) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(conditions, v1alpha1.ConditionReady), metav1.Condition{})
}

func sizeCell(size v1alpha1.ServiceSize) string {
	return fmt.Sprintf("%dx(cpu=%s,memory=%s,storage=%s)", size.Instances, size.CPU.String(), size.Memory.String(), size.Storage.String())
}

// limitCell shows an optional limit.
func limitCell(limit int32) string {
	if limit == 0 {
		return "unlimited"
	}
	return strconv.Itoa(int(limit))
}

func freeCell(capacity *v1alpha1.Capacity) string {
	if capacity == nil {
		return ""
	}
	cell := fmt.Sprintf("cpu=%s,memory=%s", capacity.Free.CPU.String(), capacity.Free.Memory.String())
	for _, storage := range capacity.Free.Storage {
		cell += fmt.Sprintf(",%s=%s", storage.Class, storage.Size.String())
	}
	return cell
}

func deadlineCell(revocation *v1alpha1.Revocation) string {
	if revocation == nil {
		return ""
	}
	return timeCell(&revocation.Deadline)
}

func timeCell(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
