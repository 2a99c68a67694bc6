package admission

import (
	"cmp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

type warnings struct{ text string }

func (w *warnings) AddWarning(_, text string) { w.text += text }

func TestAManifestCannotChangeWhatIsReservedAndIsNotRefusedForIt(t *testing.T) {
	type s = *v1alpha1.ManagedService
	service := apitest.Service("db")
	annotated := func(key, value string) s {
		return edited(service, func(s s) { s.Annotations = map[string]string{key: value} })
	}
	finalized := func(names ...string) s { return edited(service, func(s s) { s.Finalizers = names }) }
	operation := func(pairs ...string) *v1alpha1.ServiceOperation {
		o := &v1alpha1.ServiceOperation{ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Project, Name: "op"}}
		for i := 0; i < len(pairs); i += 2 {
			metav1.SetMetaDataAnnotation(&o.ObjectMeta, pairs[i], pairs[i+1])
		}
		return o
	}
	const hubs, edit = v1alpha1.FinalizerPlacement, v1alpha1.AnnotationEditGeneration
	restore := func(s s) { s.Spec.RestoreFrom = &v1alpha1.RestoreSource{ArchivePath: "path"} }
	deleting := func(s s) { s.DeletionTimestamp = &metav1.Time{} }
	plain, approved, adopter := operation(), operation(v1alpha1.AnnotationApproved, "true"), annotated(v1alpha1.AnnotationAdopt, "d")
	adopting, immediate := annotated(v1alpha1.AnnotationAdoptCatalog, "true"), annotated(v1alpha1.AnnotationAdoptWindow, "Immediate")

	for name, c := range map[string]struct {
		who, verb, manager string
		obj, old, want     runtime.Object
		// says is part of the warning, or of the refusal if want is nil.
		says string
	}{
		"a sync after an approval":        {obj: plain, old: approved, want: approved},
		"an approved export":              {obj: approved, want: plain, says: "ignored: only operators"},
		"... and its next sync":           {obj: approved, old: plain, want: plain, says: v1alpha1.AnnotationApproved},
		"an approval by hand":             {manager: "kubectl-annotate", obj: approved, old: plain, says: "only operators"},
		"an operator's approval":          {who: "operator", obj: approved, old: plain, want: approved},
		"a sync during an adoption":       {obj: service, old: adopting, want: adopting},
		"an export during an adoption":    {obj: adopting, want: service, says: v1alpha1.AnnotationAdoptCatalog},
		"a sync that drops the window":    {obj: service, old: immediate, want: immediate},
		"a sync that sets it":             {obj: immediate, old: service, want: service, says: v1alpha1.AnnotationAdoptWindow},
		"the end of an adoption":          {who: "hub", obj: service, old: immediate, want: service},
		"an export of the hub's":          {who: "operator", obj: operation(edit, "2"), want: plain, says: "only the hub"},
		"a change of its generation":      {obj: operation(edit, "3"), old: operation(edit, "2"), want: operation(edit, "2"), says: edit},
		"... by an operator's hand":       {who: "operator", manager: "kubectl-edit", obj: plain, old: operation(edit, "2"), says: "only the hub"},
		"the hub's operation":             {who: "hub", obj: operation(edit, "2"), want: operation(edit, "2")},
		"a replace":                       {obj: service, old: finalized(hubs), want: finalized(hubs)},
		"... by an operator":              {who: "operator", obj: service, old: finalized(hubs), want: finalized(hubs)},
		"... with other finalizers":       {obj: finalized("a/new", "a/kept"), old: finalized("a/kept", hubs, "a/gone"), want: finalized("a/kept", hubs, "a/new")},
		"... during the deletion":         {obj: service, old: edited(finalized(hubs), deleting), want: finalized(hubs), says: "metadata.finalizers keeps"},
		"an operator's patch":             {who: "operator", verb: "patch", obj: service, old: finalized(hubs), want: service},
		"a member's patch by hand":        {verb: "patch", manager: "kubectl-patch", obj: service, old: finalized(hubs), says: "metadata.finalizers must keep"},
		"an export with finalizers":       {obj: finalized(hubs, "a/b"), want: finalized("a/b")},
		"a replace of a restored service": {obj: service, old: edited(service, restore), want: edited(service, restore)},
		"its export":                      {obj: edited(service, restore), says: "RestoreToNew"},
		"... that adopts its instance":    {obj: edited(adopter, restore), want: adopter, says: "restores nothing"},
	} {
		r := request{"managedservices", c.obj.DeepCopyObject(), c.old}
		if _, isOperation := c.obj.(*v1alpha1.ServiceOperation); isOperation {
			r.resource = "serviceoperations"
		}
		warned := &warnings{}
		ctx := warning.WithWarningRecorder(apirequest.WithRequestInfo(t.Context(), &apirequest.RequestInfo{Verb: cmp.Or(c.verb, "update")}), warned)
		p, attributes := newPlugin(nil), r.attributes(users[cmp.Or(c.who, "tenant")], &metav1.UpdateOptions{FieldManager: c.manager})
		p.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
		apitest.Check(t, p.Admit(ctx, attributes, nil))
		err := p.Validate(ctx, attributes, nil)
		if c.want == nil {
			if err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%s: got %v, want a refusal with %q", name, err, c.says)
			}
			continue
		}
		diff := gocmp.Diff(c.want, r.obj, cmpopts.EquateEmpty())
		if err != nil || diff != "" || (warned.text == "") != (c.says == "") || !strings.Contains(warned.text, c.says) {
			t.Errorf("%s: got %v and the warning %q, want the warning %q (-want +got):\n%s", name, err, warned.text, c.says, diff)
		}
	}
}
