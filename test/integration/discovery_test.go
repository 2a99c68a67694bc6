package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestEveryListAnswersAClientThatPrefersProtobuf(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	for _, resource := range servedResources(t, e) {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		request := e.hub.RESTClient().Get().Resource(resource.Name).SetHeader("Accept", "application/vnd.kubernetes.protobuf,application/json")
		if _, err := request.Do(t.Context()).Get(); err != nil {
			t.Errorf("%s: %v", resource.Name, err)
		}
	}
}

func TestNamespacesFinishDeleting(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	unrelated := uniqueName(t)
	e.kubectl().run(t, "create", "namespace", unrelated)
	p := e.newProject(t)
	p.recordPlane(t, "db")
	p.createService(t, p.newService("waiting", "absent"))

	e.kubectl().run(t, "delete", "namespace", unrelated, p.name, "--timeout="+patience.String())
}

// openAPIDocument is as much of versions 2 and 3 as these tests read.
type openAPIDocument struct {
	Definitions map[string]openAPISchema
	Components  struct{ Schemas map[string]openAPISchema }
	Paths       map[string]struct{ Patch openAPIOperation }
}

// openAPIOperation lists its media types in Consumes in version 2, and in RequestBody in version 3.
type openAPIOperation struct {
	Kind        schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	Consumes    []string
	RequestBody struct{ Content map[string]struct{} }
}

type openAPISchema struct {
	Kinds      []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	Properties map[string]struct{ Description string }
}

// awaitOpenAPI returns the text and schemas of a document once it has every
// kind, for the aggregator merges ours in some time after start-up.
func awaitOpenAPI(t *testing.T, e *env, path string) (text []byte, schemas map[string]openAPISchema) {
	t.Helper()
	resources := servedResources(t, e)
	eventually(t, path+" has every kind", func() (err error) {
		if text, err = e.hub.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context()); err != nil {
			return err
		}
		var document openAPIDocument
		check(t, json.Unmarshal(text, &document))
		if schemas = document.Definitions; schemas == nil {
			schemas = document.Components.Schemas
		}
		published := map[schema.GroupVersionKind]bool{}
		for _, definition := range schemas {
			for _, kind := range definition.Kinds {
				published[kind] = true
			}
		}
		for _, resource := range resources {
			if !published[v1alpha1.SchemeGroupVersion.WithKind(resource.Kind)] {
				return fmt.Errorf("%s is missing", resource.Kind)
			}
		}
		return nil
	})
	return text, schemas
}

func TestOpenAPIReferencesResolveAndFieldsAreDescribed(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	reference := regexp.MustCompile(`"\$ref":\s*"#/(?:definitions|components/schemas)/([^"]*)"`)
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/" + v1alpha1.SchemeGroupVersion.String()} {
		text, schemas := awaitOpenAPI(t, e, path)
		references := reference.FindAllSubmatch(text, -1)
		if len(references) == 0 {
			t.Errorf("%s has no references", path)
		}
		for _, match := range references {
			if _, found := schemas[string(match[1])]; !found {
				t.Errorf("%s: %s does not resolve", path, match[1])
			}
		}
		for name, definition := range schemas {
			if strings.ContainsAny(name, "/~") || strings.Contains(name, "__internal") {
				t.Errorf("%s has a definition named %s", path, name)
			}
			for field, property := range definition.Properties {
				ours := strings.Contains(name, "services.v1alpha1") && field != "metadata"
				if ours && property.Description == "" {
					t.Errorf("%s: %s.%s has no description", path, name, field)
				}
			}
		}
	}
}

// kubectl chooses its kind of patch from any one path of a kind, which may be that of the status.
func TestAllPathsOfAKindOfferTheSamePatches(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"/openapi/v2", "/openapi/v3/apis/" + v1alpha1.SchemeGroupVersion.String()} {
		text, _ := awaitOpenAPI(t, sharedEnv(t), version)
		var document openAPIDocument
		check(t, json.Unmarshal(text, &document))
		offered := map[string][]string{}
		for path, item := range document.Paths {
			if item.Patch.Kind.Group != v1alpha1.GroupName {
				continue
			}
			patches := slices.AppendSeq(item.Patch.Consumes, maps.Keys(item.Patch.RequestBody.Content))
			slices.Sort(patches)
			if other, seen := offered[item.Patch.Kind.Kind]; seen && !slices.Equal(patches, other) {
				t.Errorf("%s: %s offers %v, and another path of its kind %v", version, path, patches, other)
			}
			offered[item.Patch.Kind.Kind] = patches
		}
		check(t, expectEqual("application/apply-patch+yaml application/json-patch+json application/merge-patch+json", strings.Join(offered["ManagedService"], " ")))
	}
}

func TestTenantsCanExplainEveryKind(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	user := e.newProject(t).kubectl(sandbox.User)
	awaitOpenAPI(t, e, "/openapi/v2")
	for _, resource := range servedResources(t, e) {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		for _, format := range []string{"plaintext", "plaintext-openapiv2"} {
			expectRows(t, user.run(t, "explain", resource.Name, "--recursive", "--output="+format), `^KIND: +`+resource.Kind+`$`, `^ +(spec|status)\s`)
		}
	}
	expectRows(t, user.run(t, "explain", "servicedataplanegrant.spec.disclosure"), `DESCRIPTION:\n +\w+`)
}

func TestParametersCanBeExplained(t *testing.T) {
	t.Parallel()
	k := sharedEnv(t).kubectl()
	awaitOpenAPI(t, sharedEnv(t), "/openapi/v3/apis/"+v1alpha1.SchemeGroupVersion.String())
	expectRows(t, k.run(t, "explain", "managedservice.spec.parameters"), `database\s+<string>`, `Name of the application's database`)
	expectRows(t, k.run(t, "explain", "serviceoperation.spec.restore.target.parameters.postgresql.parameters.work_mem"), `<Scalar>`, `A size such as 64MB`)
}

func TestTheCategoryListsAProjectsObjectsToEveryRole(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	p.recordPlane(t, "db")
	p.createService(t, p.newService("waiting", "absent"))
	for _, role := range sandbox.Roles {
		expectRows(t, p.kubectl(role).run(t, "get", "servicehub"), `^dataplane\.\S+/dp-`, `^managedservice\.\S+/waiting `)
	}
	user := p.kubectl(sandbox.User)
	check(t, expectEqual([]string{"dataplanes", "dispositions", "managedservices", "servicebackups", "servicebindings", "servicedataplanegrants", "serviceoperations"},
		strings.Fields(strings.ReplaceAll(user.run(t, "api-resources", "--categories=servicehub", "-o", "name"), "."+v1alpha1.GroupName, ""))))
	expectRows(t, user.run(t, "get", "dp,disp,soff"), `/dp-`, `/`+haPlan+` .* unlimited `, `/`+devPlan+` .* 3 `)
}
