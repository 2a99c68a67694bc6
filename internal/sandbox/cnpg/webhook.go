package cnpg

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

var webhookConfiguration = kube.Kind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "MutatingWebhookConfiguration"}

func (o *Operator) registerWebhook(ctx context.Context) error {
	authority, err := pki.NewAuthority("cnpg-webhook")
	if err != nil {
		return err
	}
	config, err := authority.ServerConfig(network.Loopback)
	if err != nil {
		return err
	}
	o.Close()
	if o.webhook, err = network.Serve(http.HandlerFunc(o.admit), config); err != nil {
		return err
	}
	return o.client.Apply(ctx, webhookConfiguration.New("", "cnpg-mutating-webhook-configuration", kube.Fields{
		// The shipped ClusterProfiles put this on what they install.
		"metadata": kube.Fields{"annotations": kube.Fields{protocol.DeliveryAnnotation: "sandbox"}},
		"webhooks": []kube.Fields{{
			"name":                    "mcluster.cnpg.io",
			"admissionReviewVersions": []string{"v1"},
			"failurePolicy":           "Fail",
			"sideEffects":             "None",
			"clientConfig":            kube.Fields{"url": "https://" + o.webhook.Address, "caBundle": authority.Cert},
			"rules": []kube.Fields{{
				"apiGroups":   []string{crds.PostgresCluster.Group},
				"apiVersions": []string{crds.PostgresCluster.Version},
				"resources":   []string{"clusters"},
				"operations":  []string{"CREATE", "UPDATE"},
			}},
		}},
	}))
}

// admitted is what the webhook reads of a Cluster.
type admitted struct {
	Spec struct {
		Affinity *struct {
			PodAntiAffinityType string `json:"podAntiAffinityType"`
		} `json:"affinity"`
		Storage struct {
			Size resource.Quantity `json:"size"`
		} `json:"storage"`
		Instances    int32                       `json:"instances"`
		Image        string                      `json:"imageName"`
		Resources    corev1.ResourceRequirements `json:"resources"`
		UpdateMethod string                      `json:"primaryUpdateMethod"`
		PostgreSQL   struct {
			Parameters  map[string]string `json:"parameters"`
			Synchronous struct {
				Number int32 `json:"number"`
			} `json:"synchronous"`
		} `json:"postgresql"`
	} `json:"spec"`
	Status struct {
		Data struct {
			Major int `json:"majorVersion"`
		} `json:"pgDataImageInfo"`
	} `json:"status"`
}

func (o *Operator) admit(w http.ResponseWriter, r *http.Request) {
	if o.webhookBroken.Load() {
		http.Error(w, "the operator is down", http.StatusServiceUnavailable)
		return
	}
	var review admissionv1.AdmissionReview
	var cluster, old admitted
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &cluster) != nil ||
		(review.Request.Operation == admissionv1.Update && json.Unmarshal(review.Request.OldObject.Raw, &old) != nil) {
		http.Error(w, "expected an AdmissionReview of a Cluster", http.StatusBadRequest)
		return
	}
	review.Response = admit(cluster, old)
	review.Response.UID, review.Request = review.Request.UID, nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server reports a reply that it did not get.
}

// refusal has those of the operator's rules that a service can run into.
func refusal(cluster, old admitted) string {
	spec, was := cluster.Spec, old.Spec
	// The operator reads a bare number as megabytes.
	buffers := spec.PostgreSQL.Parameters["shared_buffers"]
	if !strings.HasSuffix(buffers, "B") {
		buffers += "MB"
	}
	switch memory := spec.Resources.Requests.Memory(); {
	case spec.Storage.Size.Cmp(was.Storage.Size) < 0:
		return "spec.storage.size cannot shrink"
	case !memory.IsZero() && memory.Cmp(*quantity(strings.ToUpper(strings.TrimSuffix(buffers, "B")) + "i")) < 0:
		return "the memory request is below shared_buffers"
	case spec.PostgreSQL.Synchronous.Number >= max(spec.Instances, 1):
		return "there must be more instances than synchronous standbys"
	case spec.Image != "" && majorOfImage(spec.Image) < old.Status.Data.Major:
		return "the major version cannot fall"
	case spec.UpdateMethod == "switchover" && was.Image != "" && was.Image != spec.Image && !maps.Equal(was.PostgreSQL.Parameters, spec.PostgreSQL.Parameters):
		return "the image and the settings cannot change together"
	}
	return ""
}

// admit also sets one default, by which a caller can see that the webhook ran.
func admit(cluster, old admitted) *admissionv1.AdmissionResponse {
	patch := `[]`
	switch spec, why := cluster.Spec, refusal(cluster, old); {
	case why != "":
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: why}}
	case spec.Affinity == nil:
		patch = `[{"op":"add","path":"/spec/affinity","value":{"podAntiAffinityType":"preferred"}}]`
	case spec.Affinity.PodAntiAffinityType == "":
		patch = `[{"op":"add","path":"/spec/affinity/podAntiAffinityType","value":"preferred"}]`
	}
	return &admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: ptr.To(admissionv1.PatchTypeJSONPatch)}
}
