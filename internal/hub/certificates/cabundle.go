package certificates

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const caBundlePeriod = 5 * time.Second

var (
	apiServices    = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	apiServiceName = v1alpha1.SchemeGroupVersion.Version + "." + v1alpha1.SchemeGroupVersion.Group
)

// KeepCABundle keeps the content of caFile in the hub's APIService until ctx ends.
// It polls, because the file can change as well as the APIService.
func KeepCABundle(ctx context.Context, management dynamic.Interface, caFile string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := syncCABundle(ctx, management.Resource(apiServices), caFile); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot set the caBundle", "apiService", apiServiceName)
		}
	}, caBundlePeriod)
}

func syncCABundle(ctx context.Context, client dynamic.ResourceInterface, caFile string) error {
	bundle, err := os.ReadFile(caFile)
	if err != nil {
		return err
	}
	if _, err := cert.ParseCertsPEM(bundle); err != nil {
		return fmt.Errorf("%s: %w", caFile, err)
	}
	ctx, cancel := context.WithTimeout(ctx, caBundlePeriod)
	defer cancel()
	apiService, err := client.Get(ctx, apiServiceName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	want := base64.StdEncoding.EncodeToString(bundle)
	if got, _, _ := unstructured.NestedString(apiService.Object, "spec", "caBundle"); got == want {
		return nil
	}
	klog.InfoS("Setting the caBundle", "apiService", apiServiceName)
	_, err = client.Patch(ctx, apiServiceName, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"caBundle":%q}}`, want), metav1.PatchOptions{})
	return err
}
