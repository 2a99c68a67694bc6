package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

const frontProxyTimeout = time.Minute

var errNoFrontProxy = errors.New("cannot watch requestheader-client-ca-file in the ConfigMap kube-system/extension-apiserver-authentication; " +
	"turn on the management cluster's aggregation layer, and give the hub the role extension-apiserver-authentication-reader")

// awaitFrontProxy follows the management cluster's client authorities for as long
// as serving lasts, and returns once the aggregator's is known. The library would
// load them while it serves, and until then refuse every user as anonymous.
func awaitFrontProxy(ctx, serving context.Context, config *genericapiserver.Config) error {
	frontProxy := config.Authentication.RequestHeaderConfig
	loader, loads := config.SecureServing.ClientCA.(dynamiccertificates.ControllerRunner)
	if frontProxy == nil || !loads {
		return nil
	}
	authorities := &runningAuthorities{CAContentProvider: config.SecureServing.ClientCA}
	authorities.CAContentProvider.AddListener(authorities)
	config.SecureServing.ClientCA = authorities
	go loader.Run(serving, 1)

	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, frontProxyTimeout, true, func(context.Context) (bool, error) {
		return len(frontProxy.CAContentProvider.CurrentCABundleContent()) > 0, nil
	})
	if err != nil && ctx.Err() == nil {
		return errNoFrontProxy
	}
	return err
}

// runningAuthorities hides their Run from the library, and takes listeners while they run.
type runningAuthorities struct {
	dynamiccertificates.CAContentProvider

	mu        sync.Mutex
	listeners []dynamiccertificates.Listener
}

func (a *runningAuthorities) AddListener(listener dynamiccertificates.Listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = append(a.listeners, listener)
}

func (a *runningAuthorities) Enqueue() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, listener := range a.listeners {
		listener.Enqueue()
	}
}
