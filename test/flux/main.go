// Command flux applies the manifests on its standard input with Flux's own library,
// as a Kustomization with force and wait does. The integration tests run it.
// It is a module of its own, so that servicehub does not depend on Flux.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pollInterval = 200 * time.Millisecond

// takeOver is how Flux claims the fields that people have set with kubectl. Its next apply then removes them.
var takeOver = ssa.ApplyCleanupOptions{
	Annotations: []string{corev1.LastAppliedConfigAnnotation},
	FieldManagers: []ssa.FieldManager{
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
	},
}

func main() {
	kubeContext := flag.String("context", "", "the kubeconfig context, which also gives the namespace")
	wait := flag.Duration("wait", 0, "how long to wait for the objects to be ready")
	flag.Parse()
	if err := sync(context.Background(), *kubeContext, *wait); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func sync(ctx context.Context, kubeContext string, wait time.Duration) error {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: kubeContext})
	manager, err := newManager(kubeconfig)
	if err != nil {
		return err
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return err
	}
	objects, err := utils.ReadObjects(os.Stdin)
	if err != nil {
		return err
	}
	for _, object := range objects {
		object.SetNamespace(namespace)
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}

	changes, err := manager.ApplyAll(ctx, objects, ssa.ApplyOptions{Force: true, Cleanup: takeOver, WaitInterval: pollInterval})
	if err != nil {
		return err
	}
	fmt.Println(changes)
	if wait == 0 {
		return nil
	}
	return manager.WaitForSetWithContext(ctx, changes.ToObjMetadataSet(), ssa.WaitOptions{Interval: pollInterval, Timeout: wait, FailFast: true})
}

func newManager(kubeconfig clientcmd.ClientConfig) (*ssa.ResourceManager, error) {
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	poller := polling.NewStatusPoller(kube, kube.RESTMapper(), polling.Options{})
	return ssa.NewResourceManager(kube, poller, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}), nil
}
