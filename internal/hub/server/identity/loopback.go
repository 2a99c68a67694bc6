package identity

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	serverfilters "k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/registry"
)

// Loopback carries the controllers' requests to the API by a function call. No listener leads to its
// handler, so no credential for the controllers' user exists. It cannot carry a watch.
type Loopback struct {
	handler http.Handler
}

// Serve puts auditing in front of the API. The library's other filters guard against clients, and would
// let a client keep the controllers waiting. Call it before the first request.
func (l *Loopback) Serve(api http.Handler, c *genericapiserver.Config) {
	handler := filters.WithAudit(api, c.AuditBackend, c.AuditPolicyRuleEvaluator, c.LongRunningFunc)
	handler = filters.WithRequestReceivedTimestamp(filters.WithRequestInfo(handler, c.RequestInfoResolver))
	l.handler = filters.WithAuditInit(serverfilters.WithPanicRecovery(handler, c.RequestInfoResolver))
}

// Client returns the controllers' client.
func (l *Loopback) Client() (versioned.Interface, error) {
	client, err := rest.RESTClientFor(&rest.Config{
		Host: "localhost", APIPath: "/apis", UserAgent: "servicehub", Transport: l, QPS: -1, WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{GroupVersion: &v1alpha1.SchemeGroupVersion, NegotiatedSerializer: responseCodecs{registry.Codecs.WithoutConversion()}},
	})
	if err != nil {
		return nil, err
	}
	return versioned.New(client), nil
}

// RoundTrip charges a write to the Project that pays for the request's context. It counts the response,
// which is the object as it was stored.
func (l *Loopback) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	// A handler aborts by panicking, as net/http expects. The library's filters have logged any other panic.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the request was aborted: %v", cause)
		}
	}()
	// Admission calls this while it serves a user, and the values of that request must not reach this one.
	ctx, cancel := context.WithCancel(request.WithUser(context.Background(), Hub()))
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()

	served := r.Clone(ctx)
	served.RequestURI, served.RemoteAddr, served.Body = r.URL.RequestURI(), "127.0.0.1:0", cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	// The controllers send Go types, which have no unknown or repeated field to look for.
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		query := served.URL.Query()
		query.Set("fieldValidation", metav1.FieldValidationIgnore)
		served.URL.RawQuery = query.Encode()
	}
	response := responsewriter.NewInMemoryResponseWriter()
	l.handler.ServeHTTP(response, served)
	if r.Method != http.MethodGet {
		fairshare.ChargeWrite(r.Context(), len(response.Data()))
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: response.RespCode(), Header: response.Header(), Body: io.NopCloser(bytes.NewReader(response.Data()))}, nil
}

// responseCodecs decode the hub's own answers with registry.Unmarshal.
type responseCodecs struct {
	runtime.NegotiatedSerializer
}

func (responseCodecs) DecoderToVersion(library runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return responseDecoder{library}
}

type responseDecoder struct {
	library runtime.Decoder
}

// Decode gets no target for an error's body, whose kind only the library's decoder can find out.
func (d responseDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if into == nil {
		return d.library.Decode(data, defaults, nil)
	}
	kind, err := registry.Unmarshal(data, into)
	// As in any generated client, an object does not state its kind.
	into.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return into, &kind, err
}
