// Package compact shrinks the objects that caches hold by the thousand.
package compact

import (
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Object leaves a newly decoded object equal to what it was. Its conditions,
// which are most of it, then share their text with those of other objects.
func Object(obj any) {
	switch obj := obj.(type) {
	case *v1alpha1.ServiceDataPlane:
		obj.Status.Conditions = conditions(obj.Status.Conditions)
	case *v1alpha1.ManagedService:
		obj.Status.Conditions = conditions(obj.Status.Conditions)
	}
}

// conditions also drops the spare capacity that the decoder leaves.
func conditions(decoded []metav1.Condition) []metav1.Condition {
	if len(decoded) == 0 {
		return decoded
	}
	all := make([]metav1.Condition, len(decoded))
	for i, c := range decoded {
		c.Type, c.Status, c.Reason, c.Message = shared(c.Type), shared(c.Status), shared(c.Reason), shared(c.Message)
		all[i] = c
	}
	return all
}

// shared keeps no handle, so the table of texts is emptied by each garbage collection and cannot grow.
func shared[S ~string](text S) S {
	return S(unique.Make(string(text)).Value())
}
