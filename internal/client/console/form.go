package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/client/jobs"
)

// A form asks for the input of one job.
type form struct {
	Title, Intro string
	// Submit is the text of the button, and Danger makes it red.
	Submit string
	Danger bool
	// Back is the page that the user came from. They go there after the job too, unless next is set.
	Back   string
	Groups []*group
	// Refuse, if set, is the address of the form for the opposite decision.
	Refuse string
	// Identity names the object that the form is about. If another has taken its place, the job does not run.
	Identity string

	section string
	needs   right
	workOut func(context.Context) (*jobs.Job, error)
	next    func() string
	// sent are the values of the request, and posted says whether they are those of the whole form.
	sent   url.Values
	posted bool
}

type formBuilder func(context.Context, *visit, *form) error

// A group is fields under one heading.
type group struct {
	Title  string
	Fields []*field
	// Folded hides the fields until the user opens the group.
	Folded bool
	// Narrow is for short values, of which more fit side by side.
	Narrow bool
	// Timeline, if set, is drawn below the fields, and sets the one named time.
	Timeline *timeline
	form     *form
}

// The kinds of field. The template has a branch for each.
const (
	textField = "text"
	// A numberField is a text input, because a browser sends a mistyped number input as empty.
	numberField   = "number"
	timeField     = "datetime-local"
	longTextField = "textarea"
	selectField   = "select"
	switchField   = "checkbox"
	// A tagsField allows several options, and a cardsField one.
	tagsField  = "tags"
	cardsField = "cards"
)

// on is the value of a switch that is on.
const on = "on"

type field struct {
	Kind, Name, Label, Help string
	// Initial is the value that the form was first shown with. Value is the one that it has now.
	Initial, Value string
	Placeholder    string
	Options        []option
	Required       bool
	Error          string
}

type option struct {
	Value, Label, Text string
	Facts              []string
}

// Has reports whether an option is chosen.
func (f *field) Has(value string) bool { return slices.Contains(strings.Split(f.Value, ","), value) }

// changed compares lists without their order, which a browser does not keep.
func (f *field) changed() bool {
	if f.Kind == tagsField {
		return !slices.Equal(jobs.Union(strings.Split(f.Value, ",")), jobs.Union(strings.Split(f.Initial, ",")))
	}
	return f.Value != f.Initial
}

// Open is true of a folded group that has something to look at.
func (g *group) Open() bool {
	return slices.ContainsFunc(g.Fields, func(f *field) bool { return f.Error != "" || f.changed() })
}

func newForm(r *http.Request) *form {
	if r.Method == http.MethodPost {
		return &form{sent: r.PostForm, posted: true}
	}
	// A link may choose what to restore. It must not choose a deletion policy, or lift a protection.
	query := r.URL.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return name != "moment" && name != "backup" })
	return &form{sent: query}
}

func (f *form) group(title string) *group {
	g := &group{Title: title, form: f}
	f.Groups = append(f.Groups, g)
	return g
}

// initialPrefix starts the name of the hidden input that carries a field's Initial. With it, an edit
// sends only what this user has changed, and does not undo what somebody else has changed meanwhile.
const initialPrefix = "was:"

// add gives the field the value that was sent, or else its initial one.
func (g *group) add(f field) *field {
	sent := g.form.sent
	shownBefore := g.form.posted && sent.Has(initialPrefix+f.Name)
	if shownBefore {
		f.Initial = sent.Get(initialPrefix + f.Name)
	}
	// A browser sends nothing for a switch that is off, or for a list of which nothing is chosen.
	if f.Value = f.Initial; sent.Has(f.Name) || shownBefore {
		f.Value = strings.TrimSpace(strings.Join(sent[f.Name], ","))
	}
	g.Fields = append(g.Fields, &f)
	return &f
}

// HasFields is false for a form that only confirms.
func (f *form) HasFields() bool {
	return slices.ContainsFunc(f.Groups, func(g *group) bool { return len(g.Fields) > 0 })
}

func (f *form) field(name string) *field {
	for _, g := range f.Groups {
		if i := slices.IndexFunc(g.Fields, func(f *field) bool { return f.Name == name }); i >= 0 {
			return g.Fields[i]
		}
	}
	return nil
}

func onIf(condition bool) string {
	if condition {
		return on
	}
	return ""
}

func optionsOf[T ~string](values []T) []option {
	options := make([]option, len(values))
	for i, value := range values {
		options[i] = option{Value: string(value), Label: string(value)}
	}
	return options
}
