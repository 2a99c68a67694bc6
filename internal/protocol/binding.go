package protocol

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// MaxBindings bounds the bindings of one instance, so that its instruction fits in a message.
const MaxBindings = 64

// maxRoles bounds the credentials in one record.
const maxRoles = 8

// Role is one of a family's logins, by the name that the API gives it.
type Role string

// Binding asks for a role's credentials in a Secret.
type Binding struct {
	UID       types.UID `json:"uid"`
	Role      Role      `json:"role"`
	ReadOnly  bool      `json:"readOnly,omitempty"`
	Namespace string    `json:"namespace"`
	Secret    string    `json:"secret"`
	// Retargeted rises when the binding is pointed at another instance. Of two instances, the one with the higher number fills the Secret.
	Retargeted int64 `json:"retargeted,omitempty"`
}

// ID changes when any field does, so the status of a binding from before an edit is never taken for the current one.
func (b Binding) ID() string { return digest(mustMarshal(b)) }

// SystemNamespace reports whether a namespace belongs to Kubernetes or the runner.
func SystemNamespace(name string) bool {
	return strings.HasPrefix(name, "kube-")
}

func validateBindings(bindings []Binding) error {
	invalid := func(b Binding) bool {
		return !IsUID(b.UID) || !isLabel(string(b.Role)) || !isLabel(b.Namespace) || SystemNamespace(b.Namespace) || !isSubdomain(b.Secret)
	}
	if len(bindings) > MaxBindings || slices.ContainsFunc(bindings, invalid) {
		return errors.New("the bindings are too many, or one is not valid")
	}
	return nil
}

// BindingStatus answers the Binding with this ID.
type BindingStatus struct {
	ID        string `json:"id"`
	Delivered Check  `json:"delivered"`
	// Version is that of the password in the Secret.
	Version int64 `json:"version,omitempty"`
}

// Credential describes a password that the engine has taken.
type Credential struct {
	Role    Role  `json:"role"`
	Version int64 `json:"version"`
	// Fingerprint is salted with a value that stays in the cluster.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Fingerprint returns a Credential's fingerprint.
func Fingerprint(salt types.UID, password []byte) string {
	return digest(append([]byte(salt), password...))
}

// Credential returns the zero value for a role whose password the engine has not taken.
func (s InstanceStatus) Credential(role Role) Credential {
	if i := slices.IndexFunc(s.Credentials, func(c Credential) bool { return c.Role == role }); i >= 0 {
		return s.Credentials[i]
	}
	return Credential{}
}

// Binding returns the status of exactly this version of a binding.
func (s InstanceStatus) Binding(b Binding) (BindingStatus, bool) {
	id := b.ID()
	if i := slices.IndexFunc(s.Bindings, func(status BindingStatus) bool { return status.ID == id }); i >= 0 {
		return s.Bindings[i], true
	}
	return BindingStatus{}, false
}

func (s *InstanceStatus) vetBindings() {
	s.Credentials = keep(s.Credentials, maxRoles, func(c Credential) bool { return isLabel(string(c.Role)) && within(maxCount, c.Version) })
	for i := range s.Credentials {
		s.Credentials[i].Fingerprint = matchOrEmpty(digestPattern, s.Credentials[i].Fingerprint)
	}
	s.Bindings = keep(s.Bindings, MaxBindings, func(b BindingStatus) bool { return digestPattern.MatchString(b.ID) && within(maxCount, b.Version) })
	for i := range s.Bindings {
		s.Bindings[i].Delivered.vet(bindingReasons)
	}
}
