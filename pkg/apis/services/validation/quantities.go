package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// These bounds are far from any real size. They keep the ledger's sums inside
// 64 bits, and catch a missing or mistyped unit.
const (
	maxInstances = 100
	maxCores     = 10_000
	minBytes     = 1 << 20
	maxBytes     = 1 << 50
)

// The checks compare floats, because comparing quantities with huge exponents takes unbounded time.

func cores(path *field.Path, q resource.Quantity) field.ErrorList {
	value := q.AsApproximateFloat64()
	return require(value >= 0.001 && value <= maxCores,
		field.Invalid(path, q.String(), fmt.Sprintf("must be from 1m to %d cores, such as 2 or 500m", maxCores)))
}

func bytes(path *field.Path, q resource.Quantity) field.ErrorList {
	value := q.AsApproximateFloat64()
	return require(value >= minBytes && value <= maxBytes,
		field.Invalid(path, q.String(), "must be from 1Mi to 1Pi, with a unit, such as 512Mi or 20Gi"))
}

// budget is a size that may also be zero.
func budget(path *field.Path, q resource.Quantity) field.ErrorList {
	if q.IsZero() {
		return nil
	}
	return bytes(path, q)
}

func notAbove(path *field.Path, q resource.Quantity, limitName string, limit resource.Quantity) field.ErrorList {
	return require(q.AsApproximateFloat64() <= limit.AsApproximateFloat64(),
		field.Invalid(path, q.String(), fmt.Sprintf("must not be above %s (%s)", limitName, limit.String())))
}

func instances(path *field.Path, count int32) field.ErrorList {
	return between(path, count, 1, maxInstances)
}

// reservedSize is a serviceSize, or that of a hibernated service, which has neither CPU nor memory.
func reservedSize(path *field.Path, size v1alpha1.ServiceSize) field.ErrorList {
	if size.CPU.IsZero() && size.Memory.IsZero() {
		return volumes(path, size)
	}
	return serviceSize(path, size)
}

func serviceSize(path *field.Path, size v1alpha1.ServiceSize) field.ErrorList {
	return slices.Concat(cores(path.Child("cpu"), size.CPU), bytes(path.Child("memory"), size.Memory), volumes(path, size))
}

func volumes(path *field.Path, size v1alpha1.ServiceSize) field.ErrorList {
	return slices.Concat(
		instances(path.Child("instances"), size.Instances),
		bytes(path.Child("storage"), size.Storage),
		objectName(path.Child("storageClass"), size.StorageClass),
	)
}
