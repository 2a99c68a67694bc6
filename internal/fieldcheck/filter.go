// Package fieldcheck refuses a request whose body has a value of the wrong
// form, and names the field. The decoders do not: a bad quantity or time gets
// from them a complaint about "quantities" or "parsing time", and no path. It
// also keeps from them any quantity that would take them minutes to parse.
package fieldcheck

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// Filter checks the writes to one API group.
type Filter struct {
	GroupVersion schema.GroupVersion
	// TypeOf returns the struct type of a resource, or nil for an unknown one.
	TypeOf func(resource string) reflect.Type
	// Serializer encodes a refusal.
	Serializer runtime.NegotiatedSerializer
	// MaxBodyBytes is the server's limit; a longer body is left for it to refuse.
	MaxBodyBytes int64
	// Skip spares a request whose body is known to come from the Go types.
	Skip func(*http.Request) bool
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
	writes := r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch
	if !ok || !writes || info.APIGroup != f.GroupVersion.Group || f.Skip(r) {
		return nil
	}
	kind := f.TypeOf(info.Resource)
	if kind == nil {
		return nil
	}

	body, err := io.ReadAll(io.LimitReader(r.Body, f.MaxBodyBytes+1))
	if err != nil {
		return apierrors.NewBadRequest("cannot read the request: " + err.Error())
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if int64(len(body)) > f.MaxBodyBytes {
		return nil
	}

	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	document := parse(body, mediaType)
	var errs field.ErrorList
	if types.PatchType(mediaType) == types.JSONPatchType {
		errs = checkJSONPatch(kind, document)
	} else {
		errs = checkValue(nil, kind, document)
	}
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(f.GroupVersion.WithKind(kind.Name()).GroupKind(), nameOf(info, document), errs[:min(len(errs), maxErrors)])
}

func nameOf(info *request.RequestInfo, document any) string {
	if info.Name != "" {
		return info.Name
	}
	name, _ := last(last(document, "metadata"), "name").(string)
	return name
}
