// Package validation holds the rules that an object of the API group must meet
// on its own. Rules about who writes it, or about other objects, are in admission.
//
// Each kind has a function for any version of an object, and may have one for
// the step from an old version to a new one.
package validation

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	maxListItems = 64
	maxTextBytes = 4096
)

var (
	specPath        = field.NewPath("spec")
	statusPath      = field.NewPath("status")
	metadataPath    = field.NewPath("metadata")
	annotationsPath = metadataPath.Child("annotations")

	uidPattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,58}[a-z0-9])?$`)
	wordPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,127}$`)
)

// rule checks one value.
type rule[T any] func(path *field.Path, value T) field.ErrorList

func require(ok bool, err *field.Error) field.ErrorList {
	if ok {
		return nil
	}
	return field.ErrorList{err}
}

func named(path *field.Path, name string, check func(string) []string) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	for _, problem := range check(name) {
		errs = append(errs, field.Invalid(path, name, problem))
	}
	return errs
}

func objectName(path *field.Path, name string) field.ErrorList {
	return named(path, name, utilvalidation.IsDNS1123Subdomain)
}

// labelName is for names that also serve as a label's key or value.
func labelName(path *field.Path, name string) field.ErrorList {
	return named(path, name, utilvalidation.IsDNS1123Label)
}

// word is for reasons, causes and the like.
func word(path *field.Path, value string) field.ErrorList {
	return require(wordPattern.MatchString(value), field.Invalid(path, value, "must be one word of letters and digits"))
}

func uid(path *field.Path, value types.UID) field.ErrorList {
	const fix = "copy metadata.uid from the object, with kubectl get -o jsonpath='{.metadata.uid}'"
	if value == "" {
		return field.ErrorList{field.Required(path, fix)}
	}
	return require(uidPattern.MatchString(string(value)), field.Invalid(path, value, "is not a UID: "+fix))
}

func incarnation(path *field.Path, value v1alpha1.Incarnation) field.ErrorList {
	return slices.Concat(objectName(path.Child("name"), value.Name), uid(path.Child("uid"), value.UID))
}

func reference(path *field.Path, value v1alpha1.NameReference) field.ErrorList {
	return objectName(path.Child("name"), value.Name)
}

func text(path *field.Path, value string) field.ErrorList {
	return require(len(value) <= maxTextBytes, field.TooLong(path, "", maxTextBytes))
}

func requiredText(path *field.Path, value, fix string) field.ErrorList {
	return slices.Concat(require(strings.TrimSpace(value) != "", field.Required(path, fix)), text(path, value))
}

func httpsURL(path *field.Path, value string) field.ErrorList {
	parsed, err := url.Parse(value)
	if err == nil && parsed.User != nil {
		return field.ErrorList{field.Forbidden(path, "must not hold a user name or password: it is copied into tenant clusters")}
	}
	ok := err == nil && parsed.Scheme == "https" && parsed.Hostname() != "" && len(value) <= 1024
	return require(ok, field.Invalid(path, value, "must be an HTTPS address, such as https://host.example.com"))
}

func selector(path *field.Path, value metav1.LabelSelector) field.ErrorList {
	return metavalidation.ValidateLabelSelector(&value, metavalidation.LabelSelectorValidationOptions{}, path)
}

func oneOf[T ~string](allowed ...T) rule[T] {
	return func(path *field.Path, value T) field.ErrorList {
		return require(slices.Contains(allowed, value), field.NotSupported(path, value, allowed))
	}
}

func between(path *field.Path, value, least, most int32) field.ErrorList {
	return require(least <= value && value <= most, field.Invalid(path, value, fmt.Sprintf("must be from %d to %d", least, most)))
}

// ifSet skips the rule for the zero value.
func ifSet[T comparable](path *field.Path, value T, check rule[T]) field.ErrorList {
	var zero T
	if value == zero {
		return nil
	}
	return check(path, value)
}

// ifPresent skips the rule for a nil pointer.
func ifPresent[T any](path *field.Path, value *T, check rule[T]) field.ErrorList {
	if value == nil {
		return nil
	}
	return check(path, *value)
}

// keyed checks a bounded list whose items have distinct keys.
func keyed[T any, K comparable](path *field.Path, items []T, keyOf func(T) K, check rule[T]) field.ErrorList {
	if len(items) > maxListItems {
		return field.ErrorList{field.TooMany(path, len(items), maxListItems)}
	}
	var errs field.ErrorList
	seen := map[K]bool{}
	for i, item := range items {
		key := keyOf(item)
		errs = slices.Concat(errs, require(!seen[key], field.Duplicate(path.Index(i), key)), check(path.Index(i), item))
		seen[key] = true
	}
	return errs
}

func set[T comparable](path *field.Path, items []T, check rule[T]) field.ErrorList {
	return keyed(path, items, func(item T) T { return item }, check)
}

func nonEmptySet[T comparable](path *field.Path, items []T, example string, check rule[T]) field.ErrorList {
	return slices.Concat(require(len(items) > 0, field.Required(path, "list at least one, such as "+example)), set(path, items, check))
}

func unchanged[T any](path *field.Path, value, old T, fix string) field.ErrorList {
	return require(equality.Semantic.DeepEqual(value, old), field.Forbidden(path, "cannot be changed: "+fix))
}

// unowned keeps a record away from the garbage collector, which would delete it with its owner.
func unowned(meta metav1.ObjectMeta) field.ErrorList {
	return require(len(meta.OwnerReferences) == 0,
		field.Forbidden(metadataPath.Child("ownerReferences"), "this record must outlive what it describes; remove the owner"))
}

func conditions(list []metav1.Condition) field.ErrorList {
	return metavalidation.ValidateConditions(list, statusPath.Child("conditions"))
}
