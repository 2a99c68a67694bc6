package inprocess

import (
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/hub/storage/fastjson"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned/scheme"
)

// NewClient returns a client of the API group that sends the token. It has no discovery.
func NewClient(transport *Transport, token string) (versioned.Interface, error) {
	client, err := rest.RESTClientFor(&rest.Config{
		Host:           "localhost",
		APIPath:        "/apis",
		Transport:      transport,
		BearerToken:    token,
		UserAgent:      "servicehub",
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			GroupVersion:         &v1alpha1.SchemeGroupVersion,
			NegotiatedSerializer: fastjson.Serializers(scheme.Codecs.WithoutConversion(), scheme.Scheme),
		},
	})
	if err != nil {
		return nil, err
	}
	return versioned.New(client), nil
}
