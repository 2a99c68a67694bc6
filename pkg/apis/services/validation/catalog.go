package validation

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxSchemaBytes is modest because every placement keeps a copy of its class.
const maxSchemaBytes = 64 << 10

var parameterPathPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// Bundle checks a ServiceFamilyBundle.
func Bundle(b *v1alpha1.ServiceFamilyBundle) field.ErrorList {
	_, err := version.ParseSemantic(b.Spec.MinRunnerVersion)
	return slices.Concat(
		labelName(metadataPath.Child("name"), b.Name),
		require(b.Spec.Family == b.Name,
			field.Invalid(specPath.Child("family"), b.Spec.Family, "must equal the bundle's name, so that a family has one bundle")),
		require(err == nil,
			field.Invalid(specPath.Child("minRunnerVersion"), b.Spec.MinRunnerVersion, "must be a semantic version, such as 0.1.0")),
		between(specPath.Child("minAdapterVersion"), b.Spec.MinAdapterVersion, 1, 1000),
		ifSet(specPath.Child("backupMethod"), b.Spec.BackupMethod, oneOf(v1alpha1.BackupMethodInTree, v1alpha1.BackupMethodPlugin)),
		conditions(b.Status.Conditions),
	)
}

// ConnectivityClass checks a ConnectivityClass.
func ConnectivityClass(c *v1alpha1.ConnectivityClass) field.ErrorList {
	return slices.Concat(text(specPath.Child("description"), c.Spec.Description), conditions(c.Status.Conditions))
}

// Class checks a ManagedServiceClass.
func Class(c *v1alpha1.ManagedServiceClass) field.ErrorList {
	return slices.Concat(
		labelName(specPath.Child("family"), c.Spec.Family),
		text(specPath.Child("revision"), c.Spec.Revision),
		parameterSchema(specPath.Child("parameterSchema"), c),
		set(specPath.Child("createOnlyParameters"), c.Spec.CreateOnlyParameters, parameterPath),
		set(specPath.Child("credentialInputs"), c.Spec.CredentialInputs, parameterPath),
		ifSet(specPath.Child("executionProfile"), c.Spec.ExecutionProfile, objectName),
		conditions(c.Status.Conditions),
	)
}

func parameterSchema(path *field.Path, c *v1alpha1.ManagedServiceClass) field.ErrorList {
	schema := c.Spec.ParameterSchema
	if schema != nil && len(schema.Raw) > maxSchemaBytes {
		return field.ErrorList{field.TooLong(path, "", maxSchemaBytes)}
	}
	if _, err := parameters.Compile(schema); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be a JSON Schema that refers to no other document: "+err.Error())}
	}
	return nil
}

func parameterPath(path *field.Path, value string) field.ErrorList {
	return require(parameterPathPattern.MatchString(value), field.Invalid(path, value, "must be a dotted path, such as backup.store"))
}

// ClassUpdate keeps a class in its family.
func ClassUpdate(c, old *v1alpha1.ManagedServiceClass) field.ErrorList {
	return unchanged(specPath.Child("family"), c.Spec.Family, old.Spec.Family, "create another class")
}
