package deployment

import (
	"slices"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Credential is the version that a role's password should have.
func Credential(spec Spec, role string) v1alpha1.DeployedCredential {
	if i := slices.IndexFunc(spec.Credentials, func(c v1alpha1.DeployedCredential) bool { return c.Role == role }); i >= 0 {
		return spec.Credentials[i]
	}
	return v1alpha1.DeployedCredential{Role: role, Version: 1}
}

// SetCredential replaces the credential of a role.
func SetCredential(spec *Spec, credential v1alpha1.DeployedCredential) {
	others := slices.DeleteFunc(spec.Credentials, func(c v1alpha1.DeployedCredential) bool { return c.Role == credential.Role })
	spec.Credentials = slices.Concat(others, []v1alpha1.DeployedCredential{credential})
}

// Roles are those that the instance has a password for.
func Roles(spec Spec) []string {
	// The parameters were checked before they were recorded.
	values, _ := parameters.Parse(spec.Parameters)
	return Family(spec).RoleNames(values)
}
