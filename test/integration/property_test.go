package integration

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/program/printable"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const writesPerKind = 250

// writableKind is a kind that a Project writes, with the spec of a valid object.
type writableKind struct {
	resource string
	goType   reflect.Type
	spec     string
}

// manifest is a valid object with the members of change added. A repeated key is merged by the server's decoder.
func (k writableKind) manifest(name, change string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":%s,%s`,
		v1alpha1.SchemeGroupVersion, k.goType.Name(), name, strings.ReplaceAll(k.spec, "NAME", name), strings.TrimPrefix(change, "{"))
}

// write returns one request that sets a random field, by a random verb.
func (k writableKind) write(g generator, name, existing string) (method, path, mediaType, body string) {
	field, fieldType := g.field(k.goType)
	value := g.value(fieldType)
	if k.resource == "managedservices" && g.IntN(3) == 0 {
		field, value = []string{"spec", "parameters"}, g.freeForm()
	}
	change, pointer, object := nest(field, value), quoted("/"+strings.Join(field, "/")), k.resource+"/"+existing
	switch g.IntN(8) {
	case 0:
		return http.MethodPatch, object, oneOf(g, "application/merge-patch+json", "application/strategic-merge-patch+json"), change
	case 1:
		return http.MethodPatch, object, "application/json-patch+json", `[{"op":"add","path":` + pointer + `,"value":` + value + "}]"
	case 2:
		// No check of the request can tell what a copy will put into the field.
		return http.MethodPatch, object, "application/json-patch+json",
			`[{"op":"add","path":"/spare","value":` + value + `},{"op":"copy","from":"/spare","path":` + pointer + `},{"op":"remove","path":"/spare"}]`
	case 3:
		identity := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,`, v1alpha1.SchemeGroupVersion, k.goType.Name())
		return http.MethodPatch, object + "?force=true&fieldManager=" + name, "application/apply-patch+yaml", identity + strings.TrimPrefix(change, "{")
	default:
		return http.MethodPost, k.resource, oneOf(g, "application/json", "application/json", "application/yaml"), k.manifest(name, change)
	}
}

func TestWhateverAProjectWritesIsRefusedOrListedAndGivenAStatus(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	service := p.readyService(t, "orders", "db")
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SERVICEHUB_SEED"), "1"), 10, 64)
	check(t, err)
	api, g := p.rawAPI(t, sandbox.Admin), generator{rand.New(rand.NewPCG(seed, 0))}
	target := `"serviceRef":{"name":"orders"},"serviceUID":"` + string(service.UID) + `","idempotencyKey":"NAME"`

	for _, k := range []writableKind{
		{"servicebindings", reflect.TypeFor[v1alpha1.ServiceBinding](), `{"serviceRef":{"name":"orders"},"role":"owner","consumer":{"namespace":"default"}}`},
		{"serviceoperations", reflect.TypeFor[v1alpha1.ServiceOperation](), `{` + target + `,"type":"Resize","parameters":{"cpu":"1"}}`},
		{"serviceoperations", reflect.TypeFor[v1alpha1.ServiceOperation](), `{` + target + `,"type":"RestoreToNew",` +
			`"restore":{"backupRef":{"name":"any","uid":"any"},"target":{"name":"copy","planRef":{"name":"` + devPlan + `"},"placement":{}}}}`},
		{"managedservices", reflect.TypeFor[v1alpha1.ManagedService](), `{"classRef":{"name":"postgresql"},"planRef":{"name":"` + devPlan + `"},"placement":{}}`},
		{"servicedataplanegrants", reflect.TypeFor[v1alpha1.ServiceDataPlaneGrant](), fmt.Sprintf(
			`{"kdcCluster":{"name":"db","uid":%q},"families":["postgresql"],"disclosure":%q}`, c.UID, v1alpha1.DisclosureProjectCredentials)},
	} {
		existing, stored := uniqueName(t), 0
		if code, answer, err := api.send(t.Context(), http.MethodPost, k.resource, "application/json", k.manifest(existing, `"status":{}}`)); code != http.StatusCreated {
			t.Fatalf("a valid object gave %d: %s, %v", code, answer, err)
		}
		for i := range writesPerKind {
			method, path, mediaType, body := k.write(g, fmt.Sprint(existing, "-", i), existing)
			code, answer, err := api.send(t.Context(), method, path, mediaType, body)
			if code < http.StatusMultipleChoices && err == nil {
				stored++
			} else if code/100 != 4 || len(answer) > 128<<10 {
				t.Errorf("%s %s as %s of %q gave %d: %s, %v", method, path, mediaType, printable.Shorten(body, 600), code, printable.Shorten(string(answer), 600), err)
			}
		}
		if t.Logf("%s: %d of %d writes were stored", k.resource, stored, writesPerKind); stored < writesPerKind/10 {
			t.Error("too few writes were stored to show anything")
		}
		expectListedWithAStatus(t, p, api, k.resource)
	}
}

func expectListedWithAStatus(t *testing.T, p *project, api rawAPI, resource string) {
	t.Helper()
	type entry struct {
		metav1.ObjectMeta `json:"metadata"`
		Status            struct{ ObservedGeneration int64 }
	}
	var items []entry
	eventually(t, "all "+resource+" have a status", func() error {
		var list struct{ Items []entry }
		_, answer, err := api.send(t.Context(), http.MethodGet, resource, "application/json", "")
		err = cmp.Or(err, json.Unmarshal(answer, &list))
		if i := slices.IndexFunc(list.Items, func(e entry) bool { return e.Status.ObservedGeneration != e.Generation }); i >= 0 {
			return fmt.Errorf("%s has none", list.Items[i].Name)
		}
		items = list.Items
		return cmp.Or(err, expectEqual(true, len(items) > 0))
	})

	for _, format := range []string{"application/json", "application/json;pretty=1", "application/yaml"} {
		for _, as := range []string{"", ";as=Table;g=meta.k8s.io;v=v1", ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"} {
			var list struct{ Items, Rows []json.RawMessage }
			code, answer, err := api.send(t.Context(), http.MethodGet, resource+"?includeObject=Object", format+as, "")
			if err == nil && format == "application/yaml" {
				answer, err = yaml.YAMLToJSON(answer)
			}
			if err = cmp.Or(err, json.NewDecoder(bytes.NewReader(answer)).Decode(&list)); err != nil || !utf8.Valid(answer) || len(list.Items)+len(list.Rows) != len(items) {
				t.Errorf("%s as %s%s: %d, with %d of %d items: %v", resource, format, as, code, len(list.Items)+len(list.Rows), len(items), err)
			}
		}
	}
	for _, output := range []string{"json", "yaml", "wide"} {
		p.env.kubectl().run(t, "get", resource, "-n", p.name, "--show-managed-fields", "-o", output)
	}
}
