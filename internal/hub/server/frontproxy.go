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

// awaitFrontProxy starts to watch the management cluster's client CAs, until serving ends.
// It returns once the aggregator's CA is loaded. The library would start serving before
// that, and refuse every user as anonymous in the meantime.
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

// runningAuthorities wraps CAs that are already being watched. It has no Run method, so the
// library does not start them again. Unlike them, it can safely add a listener while they run.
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
