// Command informer prints a Project's offerings, then follows its data planes
// and services until it is interrupted.
//
//	go run ./examples/informer -context acme-prod-admin
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/generated/informers/externalversions"
)

func main() {
	var overrides clientcmd.ConfigOverrides
	flag.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context")
	flag.StringVar(&overrides.Context.Namespace, "namespace", "", "the Project; by default the context's")
	flag.Parse()
	if err := run(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &overrides)); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig clientcmd.ClientConfig) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return err
	}
	project, _, err := kubeconfig.Namespace()
	if err != nil {
		return err
	}
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}

	offerings, err := client.ServicesV1alpha1().ServiceOfferings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, offering := range offerings.Items {
		fmt.Printf("offering %s: %s %s\n", offering.Name, offering.Spec.Family, offering.Spec.EngineVersion)
	}

	// A Project's roles cannot list across namespaces, so the informers watch only one.
	factory := externalversions.NewSharedInformerFactoryWithOptions(client, 0, externalversions.WithNamespace(project))
	informers := factory.Services().V1alpha1()
	if err := follow(informers.DataPlanes().Informer(), func(plane *v1alpha1.DataPlane) (string, string) {
		return "cluster " + plane.Spec.Cluster.Name, string(plane.Status.Phase)
	}); err != nil {
		return err
	}
	if err := follow(informers.ManagedServices().Informer(), func(service *v1alpha1.ManagedService) (string, string) {
		return "service " + service.Name, string(service.Status.Phase)
	}); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	<-ctx.Done()
	factory.Shutdown()
	return nil
}

// follow prints a line when an object appears, changes its phase or is deleted.
func follow[T any](informer cache.SharedInformer, describe func(T) (name, phase string)) error {
	show := func(object any) {
		name, phase := describe(object.(T))
		fmt.Printf("%s: %s\n", name, phase)
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: show,
		UpdateFunc: func(old, current any) {
			_, before := describe(old.(T))
			if _, after := describe(current.(T)); after != before {
				show(current)
			}
		},
		DeleteFunc: func(object any) {
			// A deletion that happened while the watch was down arrives wrapped in a tombstone.
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			name, _ := describe(object.(T))
			fmt.Printf("%s: gone\n", name)
		},
	})
	return err
}
