// Package jobs holds what a user does with the API, once for both the plugin and the console.
// A job is first worked out, then shown or tried as a dry run, and then run.
package jobs

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/program/version"
	servicesclient "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// FieldManager must not start with "kubectl": Flux takes over such a manager's
// fields, and removes those that are not in Git.
const FieldManager = "servicehub-dataplane"

// Client acts with one user's rights.
type Client struct {
	Hub     servicesclient.ServicesV1alpha1Interface
	Objects dynamic.Interface
	// Config has the settings of both, for further clients.
	Config *rest.Config
}

// NewClient passes the server's warnings to warn, except those of Job.Try.
func NewClient(config *rest.Config, warn func(text string)) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager + "/" + version.Version
	config.QPS = -1 // A person sets the pace.
	config.WarningHandler, config.WarningHandlerWithContext = nil, warningHandler(warn)
	hub, err := servicesclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(config)
	return &Client{Hub: hub, Objects: objects, Config: config}, err
}

// WhoAmI returns the user's name, as the API server knows it.
func (c *Client) WhoAmI(ctx context.Context) (string, error) {
	client, err := authenticationclient.NewForConfig(c.Config)
	if err != nil {
		return "", err
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

// Project works out jobs in one Project.
type Project struct {
	*Client
	Name string
	// Suffix ends the names of new operations. With the same one, a job that is sent twice runs once.
	Suffix string
}

// In returns the Project of that name, with a new Suffix.
func (c *Client) In(project string) Project {
	return Project{Client: c, Name: project, Suffix: rand.String(5)}
}

type warningHandler func(text string)

type warningsKey struct{}

// withWarnings diverts the warnings of the requests that are made with the returned context.
func withWarnings(ctx context.Context, to warningHandler) context.Context {
	return context.WithValue(ctx, warningsKey{}, to)
}

func (h warningHandler) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if diverted, ok := ctx.Value(warningsKey{}).(warningHandler); ok {
		h = diverted
	}
	if text != "" {
		h(text)
	}
}
