package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const fieldManager = "sandbox"

// Client talks to one API server.
type Client struct {
	dynamic dynamic.Interface
	core    corev1client.CoreV1Interface
}

// Direct returns a copy of config without a client-side rate limit, a proxy or
// printed warnings.
func Direct(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.WarningHandler = rest.NoWarnings{}
	return config
}

// NewClient returns a client for config.
func NewClient(config *rest.Config) (*Client, error) {
	config = Direct(config)
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	dyn, dynErr := dynamic.NewForConfigAndClient(config, shared)
	core, coreErr := corev1client.NewForConfigAndClient(config, shared)
	return &Client{dynamic: dyn, core: core}, errors.Join(dynErr, coreErr)
}

// In returns the client for a kind in a namespace, or in all if that is empty.
func (c *Client) In(kind Kind, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(kind.Resource()).Namespace(namespace)
}

// Of returns the client for object's kind and namespace.
func (c *Client) Of(object *Object) dynamic.ResourceInterface {
	return c.In(Kind(object.GroupVersionKind()), object.GetNamespace())
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, kind Kind, namespace, name string) (*Object, error) {
	return c.In(kind, namespace).Get(ctx, name, metav1.GetOptions{})
}

// Secret reads a Secret, with its data decoded.
func (c *Client) Secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return c.core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
}

// Apply applies objects on the server, in order.
func (c *Client) Apply(ctx context.Context, objects ...*Object) error {
	for _, object := range objects {
		options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
		if _, err := c.Of(object).Apply(ctx, object.GetName(), object, options); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Ensure creates the objects that do not exist, and leaves the others alone.
func (c *Client) Ensure(ctx context.Context, objects ...*Object) error {
	for _, object := range objects {
		_, err := c.Of(object).Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Replace creates object, or overwrites all of the one that has its name. That
// works only for kinds that allow an update without a resource version.
func (c *Client) Replace(ctx context.Context, object *Object) error {
	_, err := c.Of(object).Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	if apierrors.IsNotFound(err) {
		return c.Ensure(ctx, object)
	}
	return err
}

// Merge sends a merge patch for object, or for its subresource.
func (c *Client) Merge(ctx context.Context, object *Object, patch Fields, subresource ...string) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	if _, err := c.Of(object).Patch(ctx, object.GetName(), types.MergePatchType, data, options, subresource...); err != nil {
		return fmt.Errorf("patch %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

// SetStatus merges fields into object's status.
func (c *Client) SetStatus(ctx context.Context, object *Object, status Fields) error {
	return c.Merge(ctx, object, Fields{"status": status}, "status")
}

// Annotate sets one annotation.
func (c *Client) Annotate(ctx context.Context, object *Object, key, value string) error {
	return c.Merge(ctx, object, Fields{"metadata": Fields{"annotations": Fields{key: value}}})
}

// Ready asks the server's readiness endpoint.
func (c *Client) Ready(ctx context.Context) error {
	return c.core.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// Serves fails unless the server answers for an API group's version.
func (c *Client) Serves(ctx context.Context, group, version string) error {
	return c.core.RESTClient().Get().AbsPath("/apis", group, version).MaxRetries(0).Do(ctx).Error()
}

// Token returns a token of a ServiceAccount that outlasts any run.
func (c *Client) Token(ctx context.Context, namespace, name string) (string, error) {
	const year = int64(365 * 24 * time.Hour / time.Second)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(year)}}
	reply, err := c.core.ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for %s/%s: %w", namespace, name, err)
	}
	return reply.Status.Token, nil
}

// AwaitCondition waits until a condition of object is True.
func (c *Client) AwaitCondition(ctx context.Context, object *Object, conditionType string) error {
	return Until(ctx, func() error {
		current, err := c.Of(object).Get(ctx, object.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if condition := Condition(current, conditionType); condition["status"] != "True" {
			return fmt.Errorf("%s %s is not %s: %v: %v", object.GetKind(), object.GetName(), conditionType, condition["reason"], condition["message"])
		}
		return nil
	})
}

// Until repeats attempt until it succeeds. It slows down, so that a long wait leaves the processor to the
// work that it waits for. If ctx ends first, the error also holds the last failure from before that.
func Until(ctx context.Context, attempt func() error) error {
	var last error
	for began := time.Now(); ; {
		err := attempt()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		case <-time.After(min(100*time.Millisecond+time.Since(began)/4, 500*time.Millisecond)):
		}
	}
}
