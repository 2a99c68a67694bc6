package connector

import (
	"context"
	"crypto/sha256"
	_ "embed" // for guard.yaml
	"encoding/json"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
)

// The attribute by which guard.yaml recognises the hub's writes.
const (
	actorExtra = "services.kube-dc.com/actor"
	actorHub   = "hub"
)

//go:embed guard.yaml
var guardManifest string

// guardObject is the policy or its binding.
type guardObject struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	// The two specs share no field name, so one struct holds either.
	Spec struct {
		*admissionv1.ValidatingAdmissionPolicySpec
		*admissionv1.ValidatingAdmissionPolicyBindingSpec
	} `json:"spec"`
}

// guardObjects holds the policy, then its binding.
var guardObjects = parseGuard(guardManifest)

func parseGuard(manifest string) (objects []guardObject) {
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var o guardObject
		utilruntime.Must(yaml.UnmarshalStrict([]byte(document), &o))
		objects = append(objects, o)
	}
	return objects
}

func (g guardObject) collection() string {
	resource := "validatingadmissionpolicies"
	if strings.HasSuffix(g.Kind, "Binding") {
		resource = "validatingadmissionpolicybindings"
	}
	return "/apis/" + g.APIVersion + "/" + resource
}

func (g guardObject) path() string { return g.collection() + "/" + g.Metadata.Name }

func (s *session) installGuard(ctx context.Context, objects []guardObject) error {
	if err := s.verify(ctx); err != nil {
		return err
	}
	for _, want := range objects {
		if err := s.installGuardObject(ctx, want); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) installGuardObject(ctx context.Context, want guardObject) error {
	var held, written guardObject
	data, err := s.client.fetch(ctx, http.MethodGet, want.path(), nil, maxGuardBytes)
	method, path, sum := http.MethodPut, want.path(), fingerprint(sha256.Sum256(data))
	switch {
	case isAbsent(err, want.Metadata.Name):
		method, path = http.MethodPost, want.collection()
	case err != nil:
		return err
	case sum == s.intactGuards[path]:
		return nil
	case json.Unmarshal(data, &held) != nil:
		return fail(remote.ReasonMalformedResponse)
	case equality.Semantic.DeepEqual(held.Spec, want.Spec):
		s.intactGuards[path] = sum
		return nil
	}
	want.Metadata.ResourceVersion = held.Metadata.ResourceVersion
	if _, err := s.client.call(ctx, method, path, want, &written, maxGuardBytes); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(written.Spec, want.Spec) {
		return fail(remote.ReasonWriteRefused)
	}
	return nil
}
