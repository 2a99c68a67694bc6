package fairshare

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

// These tests run in a synctest bubble, whose clock moves only when every goroutine waits.

var tenant = &user.DefaultInfo{Name: "tenant"}

type server struct{ *Filter }

func newServer() server { return server{NewFilter([]string{"operators"}, registry.Codecs)} }

// send returns the Retry-After of a throttled request, or nothing if work served it. An empty namespace
// asks for the offerings.
func (s server) send(who user.Info, verb, namespace string, work func(context.Context)) string {
	resource := "managedservices"
	if namespace == "" {
		resource = "serviceofferings"
	}
	return s.serveInfo(who, &request.RequestInfo{Verb: verb, Namespace: namespace, Resource: resource}, func(_ http.ResponseWriter, r *http.Request) { work(r.Context()) })
}

func (s server) serveInfo(who user.Info, info *request.RequestInfo, handle http.HandlerFunc) string {
	info.APIGroup = v1alpha1.GroupName
	r := httptest.NewRequestWithContext(request.WithUser(request.WithRequestInfo(context.Background(), info), who), http.MethodGet, "/", nil)
	answer := httptest.NewRecorder()
	s.Wrap(handle).ServeHTTP(answer, r)
	if answer.Code != http.StatusTooManyRequests {
		return ""
	}
	return answer.Header().Get("Retry-After")
}

func writes(bytes int) func(context.Context) {
	return func(ctx context.Context) { ChargeWrite(ctx, bytes) }
}

func takes(d time.Duration) func(context.Context) {
	return func(context.Context) { time.Sleep(d) }
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: Retry-After is %q, want %q", what, got, want)
	}
}

func TestAProjectWritesItsBurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		for range 32 {
			expect(t, "within the burst", s.send(tenant, "patch", "acme", writes(1<<20)), "")
		}
		expect(t, "the write that goes into debt", s.send(tenant, "create", "acme", writes(300<<10)), "")
		expect(t, "in debt", s.send(tenant, "update", "acme", writes(1)), "3")
		expect(t, "a delete", s.send(tenant, "delete", "acme", writes(0)), "")
		expect(t, "a read", s.send(tenant, "get", "acme", writes(0)), "")
		expect(t, "another Project", s.send(tenant, "create", "globex", writes(1)), "")
		for _, group := range []string{"operators", "system:masters", "system:serviceaccounts:kube-system"} {
			expect(t, group, s.send(&user.DefaultInfo{Groups: []string{group}}, "update", "acme", writes(1<<20)), "")
		}
		time.Sleep(3 * time.Second)
		expect(t, "after the wait", s.send(tenant, "update", "acme", writes(1)), "")
	})
}

func TestDeletesGoOnPastTheShareButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, deletes := newServer(), 0
		for s.send(tenant, "delete", "acme", writes(1<<20)) == "" && deletes < 1000 {
			deletes++
		}
		if deletes != 64 {
			t.Errorf("deletes stored %d MiB, want the share and as much again", deletes)
		}
	})
}

func TestTheOfferingsCostTheirReaderWhateverNamespaceThePathNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		for range 1000 {
			s.serveInfo(tenant, &request.RequestInfo{Verb: "watch", Namespace: "globex", Resource: "serviceofferings"}, http.NotFound)
		}
		expect(t, "the Project that was named", s.send(&user.DefaultInfo{Name: "other"}, "list", "globex", takes(0)), "")
		expect(t, "the reader", s.send(tenant, "list", "", takes(0)), "1")
	})
}

func TestWatchesAreSlowedToTheirShareOfBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, event := time.Now(), make([]byte, 1<<20)
		newServer().serveInfo(tenant, &request.RequestInfo{Verb: "watch", Namespace: "acme"}, func(w http.ResponseWriter, _ *http.Request) {
			for range 64 + 16 {
				_, _ = w.Write(event)
			}
		})
		if took := time.Since(began).Round(time.Millisecond); took != 2*time.Second {
			t.Errorf("16 MiB beyond the burst took %s, want 2s", took)
		}
	})
}

func TestListsQueueAndAreChargedTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		answers := make(chan string)
		for range runningLists + waitingLists {
			go func() { answers <- s.send(tenant, "list", "acme", takes(2*time.Second)) }()
		}
		synctest.Wait()
		expect(t, "beyond those that wait", s.send(tenant, "list", "acme", takes(0)), "1")
		expect(t, "a get", s.send(tenant, "get", "acme", takes(0)), "")
		expect(t, "another Project", s.send(tenant, "list", "globex", takes(0)), "")
		served := 0
		for range runningLists + waitingLists {
			if <-answers == "" {
				served++
			}
		}
		if served != 6 {
			t.Errorf("%d lists were served, want two in each of the three turns that start within five seconds", served)
		}
		expect(t, "a long list", s.send(tenant, "list", "acme", takes(29*time.Second)), "")
		if s.send(tenant, "list", "acme", takes(0)) == "" || s.send(tenant, "watch", "acme", takes(0)) == "" {
			t.Error("a list or a watch was served after the Project's time had been used")
		}
		if len(s.lists.projects) > 0 {
			t.Errorf("seats are left: %v", s.lists.projects)
		}
	})
}

func TestAProjectsServiceAccountsShareItsWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		for range openWatches {
			go s.send(tenant, "watch", "acme", takes(time.Minute))
		}
		synctest.Wait()
		expect(t, "one more", s.send(tenant, "watch", "acme", takes(0)), "1")
		expect(t, "on the offerings", s.send(&user.DefaultInfo{Name: "system:serviceaccount:acme:new"}, "watch", "", takes(0)), "1")
		expect(t, "another user's", s.send(&user.DefaultInfo{Name: "acme"}, "watch", "", takes(0)), "")
		time.Sleep(time.Minute)
		synctest.Wait()
		expect(t, "once they have ended", s.send(tenant, "watch", "acme", takes(0)), "")
	})
}
