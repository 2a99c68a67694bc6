package connector

import (
	"context"
	"crypto/sha256"
	_ "embed" // for stateguard.yaml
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

// The policies recognise the hub's writes by this extra attribute of the user.
const (
	actorExtra = "services.kube-dc.com/actor"
	actorHub   = "hub"
)

//go:embed stateguard.yaml
var stateGuardManifest string

// policyObject is a ValidatingAdmissionPolicy or its binding.
type policyObject struct {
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

// stateGuardObjects is the runner-state guard: the policy, then its binding.
var stateGuardObjects = parsePolicy(stateGuardManifest)

func parsePolicy(manifest string) (objects []policyObject) {
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var o policyObject
		utilruntime.Must(yaml.UnmarshalStrict([]byte(document), &o))
		objects = append(objects, o)
	}
	return objects
}

func (g policyObject) collection() string {
	resource := "validatingadmissionpolicies"
	if strings.HasSuffix(g.Kind, "Binding") {
		resource = "validatingadmissionpolicybindings"
	}
	return "/apis/" + g.APIVersion + "/" + resource
}

func (g policyObject) path() string { return g.collection() + "/" + g.Metadata.Name }

func (s *session) installPolicy(ctx context.Context, objects []policyObject) error {
	if err := s.verify(ctx); err != nil {
		return err
	}
	for _, want := range objects {
		if err := s.installPolicyObject(ctx, want); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) installPolicyObject(ctx context.Context, want policyObject) error {
	var held, written policyObject
	data, err := s.client.fetch(ctx, http.MethodGet, want.path(), nil, maxPolicyBytes)
	method, path, sum := http.MethodPut, want.path(), fingerprint(sha256.Sum256(data))
	switch {
	case isAbsent(err, want.Metadata.Name):
		method, path = http.MethodPost, want.collection()
	case err != nil:
		return err
	case sum == s.intactPolicies[path]:
		return nil
	case json.Unmarshal(data, &held) != nil:
		return fail(remote.ReasonMalformedResponse)
	case equality.Semantic.DeepEqual(held.Spec, want.Spec):
		s.intactPolicies[path] = sum
		return nil
	}
	want.Metadata.ResourceVersion = held.Metadata.ResourceVersion
	if _, err := s.client.call(ctx, method, path, want, &written, maxPolicyBytes); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(written.Spec, want.Spec) {
		return fail(remote.ReasonWriteRefused)
	}
	return nil
}
