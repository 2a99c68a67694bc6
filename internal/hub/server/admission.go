package server

import (
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	quotageneric "k8s.io/apiserver/pkg/quota/v1/generic"
	genericapiserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
)

// addResourceQuota makes object-count quotas apply to the hub's kinds. The management
// cluster's own quota plugin does not see the requests that it forwards to the hub.
func addResourceQuota(o *genericoptions.RecommendedOptions) {
	resourcequota.Register(o.Admission.Plugins)
	o.Admission.RecommendedPluginOrder = append(o.Admission.RecommendedPluginOrder, resourcequota.PluginName)
}

func admissionInitializers(config *genericapiserver.RecommendedConfig) ([]admission.PluginInitializer, error) {
	client, err := dynamic.NewForConfig(config.ClientConfig)
	return []admission.PluginInitializer{objectCountQuota{}, paramsOnDemand{config.SharedInformerFactory, client}}, err
}

type objectCountQuota struct{}

// Initialize configures no evaluators. The plugin then counts the objects of any resource.
func (objectCountQuota) Initialize(plugin admission.Interface) {
	if quota, ok := plugin.(initializer.WantsQuotaConfiguration); ok {
		quota.SetQuotaConfiguration(quotageneric.NewConfiguration(nil, nil))
	}
}

// disableUnservedPolicies turns off each policy plugin whose API the management
// cluster lacks. Its informers would never sync, and it would refuse every write.
func disableUnservedPolicies(o *genericoptions.AdmissionOptions, cluster discovery.DiscoveryInterface) error {
	served, err := cluster.ServerResourcesForGroupVersion(admissionregistrationv1.SchemeGroupVersion.String())
	if err != nil {
		return fmt.Errorf("cannot reach the management cluster; check --kubeconfig: %w", err)
	}
	for plugin, resource := range map[string]string{
		mutatingpolicy.PluginName:   "mutatingadmissionpolicies",
		validatingpolicy.PluginName: "validatingadmissionpolicies",
	} {
		if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }) {
			o.DefaultOffPlugins.Insert(plugin)
		}
	}
	return nil
}
