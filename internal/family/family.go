// Package family is how the hub and the runner know a kind of service, such as
// PostgreSQL. Each family is one package that registers a Descriptor. No other
// package knows its roles, ports, formats or advice.
package family

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Descriptor is all that a family says about itself.
type Descriptor struct {
	// Name is the one that bundles, classes, grants and instructions use.
	Name string
	// NewAdapter returns the runner's adapter for the cluster that config reaches.
	NewAdapter func(config *rest.Config) (Adapter, error)
	// OperatorNamespace is where the engine's operator runs. No binding may deliver a Secret there.
	OperatorNamespace string
	// VersionParts is how many numbers a full engine version has: 2 for 17.6, 3 for 8.1.4.
	VersionParts int
	// Roles can be bound and rotated. The first is the default of RotateCredentials.
	Roles     []Role
	Endpoints []Endpoint
	Backups   Backups
	Advice    Advice
	// CheckPlan, if set, holds the family's own rules for a plan.
	CheckPlan func(*v1alpha1.ManagedServicePlan) field.ErrorList
	// CheckImage, if set, refuses an image that is known not to work with the backup method. Its error is shown to the Project.
	CheckImage func(image string, method v1alpha1.BackupMethod) error
	// CheckParameters, if set, holds the rules that a class's schema cannot express. Its error is shown to the Project.
	CheckParameters func(parameters.Values, v1alpha1.EffectiveConfiguration) error
	// RestartingChanges, if set, returns the paths of the parameters whose change from running to asked would restart the engine.
	RestartingChanges func(running, asked parameters.Values) []string
}

// Role is a login that the engine has a password for.
type Role struct {
	Name protocol.Role
	// SecretSuffix follows the engine's name in the name of the Secret that holds the password.
	SecretSuffix string
	// OptOut, if set, is the path of a parameter that leaves the role out when it is false.
	OptOut string
}

// Endpoint is a Service in the instance's namespace that clients connect to.
type Endpoint struct {
	// Name is v1alpha1.EndpointReadWrite or v1alpha1.EndpointReadOnly.
	Name string
	// ServiceSuffix follows the engine's name in the name of the Service.
	ServiceSuffix string
	Port          int32
	// StandbysOnly means that the endpoint answers only while the service has a second instance.
	StandbysOnly bool
}

// Host is the endpoint's name in the cluster's DNS.
func (e Endpoint) Host(instance protocol.Instance) string {
	return instance.EngineName() + e.ServiceSuffix + "." + instance.Namespace + ".svc"
}

// Advice is what the hub tells a tenant about an engine, in place of the cluster's own messages.
type Advice struct {
	// EngineResource and BackupResource are the operator's kinds, as kubectl describe takes them.
	EngineResource, BackupResource string
	// PodSelector finds the engine's pods in the instance's namespace.
	PodSelector string
	// Problems replaces the hub's general sentence about a reason.
	Problems map[protocol.Reason]string
	// ReplaceStandby is the command that gives up the volume of the standby {member} in {namespace}, and makes a new copy.
	ReplaceStandby string
	// OperatorNeeds says what an operator that the tenant installed must be like.
	OperatorNeeds string
	// BackupsWork is the message of BackupReady while it is True.
	BackupsWork string
	// StoreUnreachable says what to do, and what is at stake, while the backup store cannot be reached.
	StoreUnreachable string
	// CopyOut names the tool that copies the data out, as in "pg_dump for PostgreSQL".
	CopyOut string
}

// RoleNames returns the roles that a service with these parameters has.
func (d Descriptor) RoleNames(values parameters.Values) (names []string) {
	for _, role := range d.Roles {
		if role.OptOut == "" || !values.IsFalse(role.OptOut) {
			names = append(names, string(role.Name))
		}
	}
	return names
}

// RoleSecret is the Secret in the instance's namespace that holds a role's password. It is empty for an unknown role.
func (d Descriptor) RoleSecret(instance protocol.Instance, name protocol.Role) string {
	for _, role := range d.Roles {
		if role.Name == name {
			return instance.EngineName() + role.SecretSuffix
		}
	}
	return ""
}

// Endpoint returns the endpoint with the name, if the family has one.
func (d Descriptor) Endpoint(name string) (Endpoint, bool) {
	if i := slices.IndexFunc(d.Endpoints, func(e Endpoint) bool { return e.Name == name }); i >= 0 {
		return d.Endpoints[i], true
	}
	return Endpoint{}, false
}

var taggedVersion = regexp.MustCompile(`:([0-9]+(?:\.[0-9]+)*)[^:/@]*(?:@.*)?$`)

// ImageVersion returns the engine version that an image's tag starts with, or nothing.
func (d Descriptor) ImageVersion(image string) string { return TaggedVersion(image, d.VersionParts) }

// TaggedVersion returns up to so many of the numbers that an image's tag starts with, or nothing.
func TaggedVersion(image string, numbers int) string {
	match := taggedVersion.FindStringSubmatch(image)
	if match == nil {
		return ""
	}
	parts := strings.Split(match[1], ".")
	return strings.Join(parts[:min(len(parts), numbers)], ".")
}

// ValidatePlan applies CheckPlan.
func (d Descriptor) ValidatePlan(plan *v1alpha1.ManagedServicePlan) field.ErrorList {
	if d.CheckPlan == nil {
		return nil
	}
	return d.CheckPlan(plan)
}
