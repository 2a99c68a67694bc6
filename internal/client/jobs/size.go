package jobs

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Size is a size as a user types it. An empty field is one that they have left out.
type Size struct {
	Instances, CPU, Memory, Storage string
}

// parsedSize has nil for what was left out.
type parsedSize struct {
	instances            *int32
	cpu, memory, storage *resource.Quantity
}

func (s Size) parse() (size parsedSize, err error) {
	var errs [4]error
	size.instances, errs[0] = parseCount("instances", s.Instances)
	size.cpu, errs[1] = parseQuantity("cpu", s.CPU, "2 or 500m")
	size.memory, errs[2] = parseBytes("memory", s.Memory)
	size.storage, errs[3] = parseBytes("storage", s.Storage)
	return size, errors.Join(errs[:]...)
}

func parseCount(input, text string) (*int32, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count < 0 {
		return nil, BadInput(input, "must be a whole number, not %q", text)
	}
	return new(int32(count)), nil
}

func parseQuantity(input, text, example string) (*resource.Quantity, error) {
	// An exponent such as 1e999999999 would take the parser minutes.
	const longest = 16
	if text = strings.Join(strings.Fields(text), ""); text == "" {
		return nil, nil
	}
	if len(text) <= longest && !strings.ContainsAny(text, "eE") {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() > 0 {
			// Beyond 64 bits the library caps a quantity, or writes it without its unit.
			if quantity.CmpInt64(math.MaxInt64) >= 0 {
				return nil, BadInput(input, "is too large: %q", text)
			}
			return &quantity, nil
		}
	}
	return nil, BadInput(input, "must be a quantity such as %s, not %q", example, text)
}

// parseBytes also takes GiB for Gi. It refuses a number without a unit, which would count bytes.
func parseBytes(input, text string) (*resource.Quantity, error) {
	const example = "512Mi or 20Gi"
	text = strings.TrimSpace(text)
	if strings.HasSuffix(text, "iB") {
		text = strings.TrimSuffix(text, "B")
	}
	quantity, err := parseQuantity(input, text, example)
	if quantity != nil && quantity.Value() < 1e6 {
		return nil, BadInput(input, "needs a unit, as in %s; %q is less than a megabyte", example, text)
	}
	return quantity, err
}

// parts returns the size as the parts of a spec. A part that has no value is nil.
func (s parsedSize) parts() (topology *v1alpha1.Topology, compute *v1alpha1.Compute, storage *v1alpha1.Storage) {
	if s.instances != nil {
		topology = &v1alpha1.Topology{Instances: s.instances}
	}
	if s.cpu != nil || s.memory != nil {
		compute = &v1alpha1.Compute{CPU: s.cpu, Memory: s.memory}
	}
	if s.storage != nil {
		storage = &v1alpha1.Storage{Size: s.storage}
	}
	return topology, compute, storage
}
