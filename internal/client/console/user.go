package console

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A User is somebody whom a Gate has admitted. Every API request is made with their credentials.
type User struct {
	// SignedOut is closed when the user's session ends. It is nil for a user who cannot sign out.
	SignedOut <-chan struct{}

	// Share can be replaced by one that all sessions of a person have in common.
	Share *Share

	*jobs.Client
	metadata metadata.Interface
	events   coreclient.EventsGetter
	reviews  authorizationclient.SelfSubjectAccessReviewsGetter
	name     atomic.Pointer[string]
}

// A Share is the part of a console that one person may use.
type Share struct {
	// loads are the pages that are being read, and streams the visible tabs.
	loads, streams *semaphore.Weighted
}

// NewShare returns one that is unused.
func NewShare() *Share {
	const loads, streams = 4, 16
	return &Share{loads: semaphore.NewWeighted(loads), streams: semaphore.NewWeighted(streams)}
}

// NewUser makes no request.
func NewUser(config *rest.Config) (*User, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return withoutRetries{next} })
	// A form has shown the warnings of a write before the write is made.
	client, err := jobs.NewClient(config, func(string) {})
	if err != nil {
		return nil, err
	}
	u := &User{Client: client, Share: NewShare()}
	var errs [3]error
	u.metadata, errs[0] = metadata.NewForConfig(client.Config)
	u.events, errs[1] = coreclient.NewForConfig(client.Config)
	u.reviews, errs[2] = authorizationclient.NewForConfig(client.Config)
	return u, errors.Join(errs[:]...)
}

// withoutRetries keeps client-go from sitting out a 429. The pages of a Project that has used up
// its share of the hub would meanwhile hold the turns that other Projects' pages need.
type withoutRetries struct{ http.RoundTripper }

func (t withoutRetries) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		response.Header.Del("Retry-After")
	}
	return response, err
}

// Name asks the API server, until it has answered once.
func (u *User) Name(ctx context.Context) (string, error) {
	if known := u.name.Load(); known != nil {
		return *known, nil
	}
	name, err := u.WhoAmI(ctx)
	if err == nil {
		u.name.Store(&name)
	}
	return name, err
}

// A right is a verb and a resource of the hub's API group.
type right string

const (
	createServices   right = "create managedservices"
	editServices     right = "patch managedservices"
	deleteServices   right = "delete managedservices"
	createOperations right = "create serviceoperations"
	editOperations   right = "patch serviceoperations"
	createBindings   right = "create servicebindings"
	editBindings     right = "patch servicebindings"
	deleteBindings   right = "delete servicebindings"
	// createGrants is also what an adoption needs.
	createGrants right = "create servicedataplanegrants"
	deleteGrants right = "delete servicedataplanegrants"
	// resolveDispositions stands for being an operator. The hub's operator groups cannot be read.
	resolveDispositions right = "patch servicedispositions/status"
)

// rights decide only which controls a page shows. The API server decides what a user can do.
type rights map[right]bool

// may asks the API server for each of the rights in a Project, or with an empty name in all.
func (u *User) may(ctx context.Context, project string, wanted ...right) (rights, error) {
	var mu sync.Mutex
	held := rights{}
	reviews, ctx := errgroup.WithContext(ctx)
	for _, r := range wanted {
		reviews.Go(func() error {
			verb, target, _ := strings.Cut(string(r), " ")
			resource, subresource, _ := strings.Cut(target, "/")
			review, err := u.reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: project, Verb: verb, Group: v1alpha1.GroupName, Resource: resource, Subresource: subresource},
			}}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			held[r] = review.Status.Allowed
			return nil
		})
	}
	err := reviews.Wait()
	return held, err
}
