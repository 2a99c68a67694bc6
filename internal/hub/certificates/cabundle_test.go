package certificates

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"

	"github.com/servicehub/servicehub/test/apitest"
)

func TestTheCABundleIsWrittenOnceAndOnlyWithACertificate(t *testing.T) {
	apiService := &unstructured.Unstructured{}
	apiService.SetGroupVersionKind(apiServices.GroupVersion().WithKind("APIService"))
	apiService.SetName(apiServiceName)
	management, file := fake.NewSimpleDynamicClient(runtime.NewScheme(), apiService), filepath.Join(t.TempDir(), "ca.crt")
	sync := func(content []byte) error {
		apitest.Check(t, os.WriteFile(file, content, 0o600))
		return syncCABundle(t.Context(), management.Resource(apiServices), file)
	}
	ca, err := newAuthority("ca", time.Now())
	apitest.Check(t, err)

	apitest.Check(t, sync(ca.certificate))
	apitest.Check(t, sync(ca.certificate))
	if sync(nil) == nil {
		t.Error("an empty file was accepted")
	}

	patches := 0
	for _, action := range management.Actions() {
		if action.GetVerb() == "patch" {
			patches++
		}
	}
	apiService, err = management.Resource(apiServices).Get(t.Context(), apiServiceName, metav1.GetOptions{})
	apitest.Check(t, err)
	if got, _, _ := unstructured.NestedString(apiService.Object, "spec", "caBundle"); patches != 1 || got != base64.StdEncoding.EncodeToString(ca.certificate) {
		t.Errorf("after %d patches the caBundle is %q, want the authority after one", patches, got)
	}
}
