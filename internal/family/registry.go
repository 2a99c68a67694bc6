package family

import (
	"slices"

	"github.com/servicehub/servicehub/internal/protocol"
)

// registered is written only while packages are initialised, so it needs no lock.
var registered []Descriptor

// Register makes a family known to this program. Call it from the init function of the family's package.
func Register(d Descriptor) {
	if Known(d.Name) {
		panic("the family " + d.Name + " is registered twice")
	}
	registered = append(registered, d)
}

// All returns the registered families.
func All() []Descriptor { return slices.Clone(registered) }

// Known reports whether a family is registered.
func Known(name string) bool {
	return slices.ContainsFunc(registered, func(d Descriptor) bool { return d.Name == name })
}

// Named returns a family. An unknown one has no role and no endpoint, and accepts no backup ID.
func Named(name string) Descriptor {
	for _, d := range registered {
		if d.Name == name {
			return d
		}
	}
	return Descriptor{Name: name}
}

// ReservedNamespace reports whether a namespace belongs to Kubernetes, the runner or any family's operator.
func ReservedNamespace(name string) bool {
	return protocol.SystemNamespace(name) || slices.ContainsFunc(registered, func(d Descriptor) bool { return d.OperatorNamespace == name })
}
