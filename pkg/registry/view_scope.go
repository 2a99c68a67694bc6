package registry

import (
	"context"
	"slices"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// scope is the Project that a request is for. The zero scope is every Project.
type scope struct {
	namespace string
	// uid is empty when the namespace does not exist.
	uid types.UID
}

// matchNothing selects no object. The store still answers with a resource version and bookmarks.
var matchNothing = fields.OneTermEqualSelector("no such field", "set")

func (r *viewREST[S, V]) scopeOf(ctx context.Context) (scope, error) {
	namespace := request.NamespaceValue(ctx)
	if r.view.owner == nil || namespace == "" {
		return scope{}, nil
	}
	uid, err := r.projects.UID(ctx, namespace)
	return scope{namespace: namespace, uid: uid}, err
}

// sourceOptions copies options one by one, so that an option added to the library cannot select on hidden fields.
func (r *viewREST[S, V]) sourceOptions(s scope, options *metainternalversion.ListOptions) *metainternalversion.ListOptions {
	if options == nil {
		options = &metainternalversion.ListOptions{}
	}
	label, field := r.selectors(s, options.LabelSelector, options.FieldSelector)
	return &metainternalversion.ListOptions{
		LabelSelector:        label,
		FieldSelector:        field,
		ResourceVersion:      options.ResourceVersion,
		ResourceVersionMatch: options.ResourceVersionMatch,
		Limit:                options.Limit,
		Continue:             options.Continue,
		AllowWatchBookmarks:  options.AllowWatchBookmarks,
		SendInitialEvents:    options.SendInitialEvents,
	}
}

// selectors turns selectors on the view into selectors on its source, and adds the scope.
func (r *viewREST[S, V]) selectors(s scope, label labels.Selector, field fields.Selector) (labels.Selector, fields.Selector) {
	terms := r.scopeTerms(s)
	if field != nil {
		for _, requirement := range field.Requirements() {
			terms = append(terms, r.sourceTerm(requirement))
		}
	}

	shown := labels.NewSelector()
	if label != nil {
		requirements, _ := label.Requirements()
		for _, requirement := range requirements {
			// A hidden label is absent from the view, whatever the source has.
			if slices.Contains(r.view.labels, requirement.Key()) {
				shown = shown.Add(requirement)
			} else if !requirement.Matches(labels.Set{}) {
				terms = append(terms, matchNothing)
			}
		}
	}
	return shown, fields.AndSelectors(terms...)
}

func (r *viewREST[S, V]) scopeTerms(s scope) []fields.Selector {
	switch {
	case r.view.owner == nil:
		return []fields.Selector{fields.OneTermEqualSelector(r.view.scopeField, "true")}
	case s.namespace == "":
		return nil
	case s.uid == "":
		return []fields.Selector{matchNothing}
	default:
		return []fields.Selector{
			fields.OneTermEqualSelector(r.view.scopeField, string(s.uid)),
			fields.OneTermEqualSelector(r.view.fields[namespaceField], s.namespace),
		}
	}
}

func (r *viewREST[S, V]) sourceTerm(requirement fields.Requirement) fields.Selector {
	name, shown := r.view.fields[requirement.Field]
	switch {
	case !shown:
		return matchNothing
	case requirement.Operator == selection.NotEquals:
		return fields.OneTermNotEqualSelector(name, requirement.Value)
	default:
		return fields.OneTermEqualSelector(name, requirement.Value)
	}
}

// visibility returns a filter for requests across all Projects. The filter hides a source whose
// Project no longer exists, which no selector can express. It looks up each Project once.
func (r *viewREST[S, V]) visibility(ctx context.Context, s scope) func(S) (bool, error) {
	if r.view.owner == nil || s.namespace != "" {
		return func(S) (bool, error) { return true, nil }
	}
	current := map[string]types.UID{}
	return func(source S) (bool, error) {
		owner := r.view.owner(source)
		uid, known := current[owner.Name]
		if !known {
			var err error
			if uid, err = r.projects.UID(ctx, owner.Name); err != nil {
				return false, err
			}
			current[owner.Name] = uid
		}
		return uid != "" && uid == owner.UID, nil
	}
}
