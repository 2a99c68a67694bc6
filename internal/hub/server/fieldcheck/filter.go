// Package fieldcheck refuses a document that has a value of the wrong form or
// breaks a limit, and names the field. It runs before the server's decoders for
// two reasons. They name no field for a bad quantity or time, and a small
// document can keep them busy for minutes. It also rewrites the patches that the
// server would misread.
package fieldcheck

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"
)

// Filter checks the bodies of the writes to one API group.
type Filter struct {
	GroupVersion schema.GroupVersion
	// TypeOf returns the struct type of a resource, or nil for an unknown one.
	TypeOf func(resource string) reflect.Type
	// RefuseUpdate returns what to answer in place of err to an update or a patch of a resource. Optional.
	RefuseUpdate func(resource string, err error) error
	// Serializer encodes a refusal.
	Serializer runtime.NegotiatedSerializer
	// MaxBodyBytes is the server's limit. A request in a namespace has a lower one.
	MaxBodyBytes int
}

// Wrap checks a request before next sees it. It belongs behind authorization.
func (f Filter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := f.check(r); err != nil {
			responsewriters.ErrorNegotiated(err, f.Serializer, f.GroupVersion, w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (f Filter) check(r *http.Request) error {
	info, ok := request.RequestInfoFrom(r.Context())
	if !ok || r.Method == http.MethodGet || info.APIGroup != f.GroupVersion.Group {
		return nil
	}
	kind := f.TypeOf(info.Resource)
	if kind == nil {
		return nil
	}
	limit := f.MaxBodyBytes
	if info.Namespace != "" {
		limit = maxNamespacedBodyBytes
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(f.MaxBodyBytes)+1))
	if err != nil {
		return apierrors.NewBadRequest("cannot read the request: " + err.Error())
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	// Like the server, ignore the parameters of the header.
	mediaType, _, _ := strings.Cut(strings.ToLower(r.Header.Get("Content-Type")), ";")
	mediaType = strings.TrimSpace(mediaType)
	converted, err := asJSON(body, mediaType, limit)
	if err != nil {
		return err
	}
	if r.Method == http.MethodDelete {
		kind = reflect.TypeFor[metav1.DeleteOptions]()
	}
	document, errs := checkBody(kind, converted, mediaType)
	if len(errs) == 0 {
		rewritePatch(r, types.PatchType(mediaType), kind, body, document)
		return nil
	}
	err = apierrors.NewInvalid(f.GroupVersion.WithKind(kind.Name()).GroupKind(), nameOf(info, document), errs)
	if f.RefuseUpdate != nil && info.Subresource == "" && (r.Method == http.MethodPut || r.Method == http.MethodPatch) {
		return f.RefuseUpdate(info.Resource, err)
	}
	return err
}

// asJSON refuses a body that is over the limit, or that its YAML aliases would take over it.
func asJSON(body []byte, mediaType string, limit int) ([]byte, error) {
	tooLarge := func(what string) error {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("%s more than %d KiB; shorten its annotations, labels or parameters", what, limit>>10))
	}
	if len(body) > limit {
		return nil, tooLarge("the request has")
	}
	if !strings.HasSuffix(mediaType, "yaml") || json.Valid(body) {
		return body, nil
	}
	if bytes.ContainsRune(body, '*') {
		var root yamlv3.Node
		if err := yamlv3.Unmarshal(body, &root); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		if expandedBytes(&root, limit) > limit {
			return nil, tooLarge("with its aliases expanded, the request has")
		}
	}
	// If the conversion fails, the server's decoder fails too, and reports why.
	converted, _ := yaml.YAMLToJSON(body)
	return converted, nil
}

// checkBody accepts a body that is not JSON, and leaves the error message to the server's decoder.
func checkBody(kind reflect.Type, body []byte, mediaType string) (document any, errs field.ErrorList) {
	document, err := parse(body, jsontext.AllowInvalidUTF8(true))
	switch refused, breaksLimit := errors.AsType[*field.Error](err); {
	case breaksLimit:
		return nil, field.ErrorList{refused}
	case err != nil:
		return nil, nil
	case types.PatchType(mediaType) == types.JSONPatchType:
		errs = checkJSONPatch(kind, document)
	default:
		errs = checkValue(nil, kind, document)
	}
	return document, errs[:min(len(errs), maxErrors)]
}

// Object checks the JSON of an object that is about to be stored. Patches that
// each pass the Filter can add up to an object that would not.
func Object(obj runtime.Object, encoded []byte) field.ErrorList {
	document, err := parse(encoded)
	if refused, breaksLimit := errors.AsType[*field.Error](err); breaksLimit {
		return field.ErrorList{refused}
	}
	// The encoder repairs invalid UTF-8 in every field except the free-form ones.
	if malformed, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return field.ErrorList{field.Invalid(pathOf(malformed.JSONPointer), field.OmitValueType{}, "must be valid UTF-8")}
	}
	return checkValue(nil, reflect.TypeOf(obj), document)
}

func nameOf(info *request.RequestInfo, document any) string {
	if info.Name != "" {
		return info.Name
	}
	name, _ := last(last(document, "metadata"), "name").(string)
	return name
}
