package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// rawAPI sends requests as they are, and repeats none.
type rawAPI struct {
	client *http.Client
	root   string
}

func (p *project) rawAPI(t *testing.T, role sandbox.Role) rawAPI {
	t.Helper()
	config, err := p.env.Config(role.Context(p.name))
	check(t, err)
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	return rawAPI{client, config.Host + "/apis/" + v1alpha1.SchemeGroupVersion.String() + "/namespaces/" + p.name + "/"}
}

// open leaves the answer's body to the caller. The media type is what a GET accepts, or what a write sends.
func (a rawAPI) open(ctx context.Context, method, path, mediaType, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.root+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set(either(method == http.MethodGet, "Accept", "Content-Type"), mediaType)
	response, err := a.client.Do(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s %s gave 429 without Retry-After", method, path)
	}
	return response, err
}

func (a rawAPI) send(ctx context.Context, method, path, mediaType, body string) (code int, answer []byte, err error) {
	response, err := a.open(ctx, method, path, mediaType, body)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// together runs the calls at once, and ends the test on an error.
func together(t *testing.T, calls int, call func(i int) error) {
	t.Helper()
	var group errgroup.Group
	for i := range calls {
		group.Go(func() error { return call(i) })
	}
	check(t, group.Wait())
}

// waitingService is never placed. Its parameters have the many small values that cost the most in YAML.
func waitingService(name string, annotationBytes int) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":"ManagedService","metadata":{"name":%q,"annotations":{"note":%q}},`+
		`"spec":{"classRef":{"name":"postgresql"},"planRef":{"name":"none"},"parameters":{"a":[%s0]}}}`,
		v1alpha1.SchemeGroupVersion, name, strings.Repeat("word ", annotationBytes/5), strings.Repeat("0,", 990))
}

func TestAProjectAtEveryLimitCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	ctx, hub, noisy, quiet := t.Context(), e.Hubs()[0], e.newProject(t), e.newProject(t)
	quiet.activeCluster(t, "db")
	api := noisy.rawAPI(t, sandbox.Developer)
	const clients, servicesEach, annotationBytes = 8, 30, 56 << 10
	together(t, clients, func(client int) error {
		for i := range servicesEach {
			if code, answer, err := api.send(ctx, http.MethodPost, "managedservices", "application/json", waitingService(fmt.Sprintf("s-%d-%d", client, i), annotationBytes)); code != http.StatusCreated {
				return fmt.Errorf("filling the Project gave %d: %s, %w", code, answer, err)
			}
		}
		return nil
	})

	// The watches stay open, and the writers below go on, until the other Project has its service.
	noise, stop := context.WithCancel(ctx)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i := range 201 {
		response, err := api.open(noise, http.MethodGet, "servicebindings?watch=true", "application/json", "") //nolint:bodyclose // Its context closes a watch.
		check(t, err)
		check(t, expectEqual(either(i < 200, http.StatusOK, http.StatusTooManyRequests), response.StatusCode))
	}

	var served atomic.Int32
	before := e.hubMemoryMiB(t)
	together(t, 32, func(i int) error {
		asTable := either(i%2 == 0, ";as=Table;g=meta.k8s.io;v=v1", "")
		response, err := api.open(ctx, http.MethodGet, "managedservices?includeObject=Object", "application/yaml"+asTable, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		size, err := io.Copy(io.Discard, response.Body)
		if response.StatusCode == http.StatusOK && size > clients*servicesEach*annotationBytes {
			served.Add(1)
		} else if response.StatusCode != http.StatusTooManyRequests {
			return fmt.Errorf("a list gave %d, with %d bytes: %w", response.StatusCode, size, err)
		}
		return nil
	})
	grown := e.hubMemoryMiB(t) - before
	if t.Logf("32 YAML lists: %d served, %.0f MiB added to %.0f", served.Load(), grown, before); grown >= 300 || served.Load() < 2 {
		t.Error("want less than 300 MiB added, and some lists served")
	}

	if code, answer, err := api.send(ctx, http.MethodGet, "managedservices?labelSelector=a"+strings.Repeat(",a", 10_000), "", ""); code != http.StatusRequestEntityTooLarge {
		t.Errorf("a selector of 10,000 terms gave %d: %.200s, %v", code, answer, err)
	}

	var written atomic.Int64
	for client := range clients {
		writers.Go(func() {
			for i := 0; noise.Err() == nil; i++ {
				patch := fmt.Sprintf(`{"metadata":{"annotations":{"count":"%d"}}}`, i)
				switch code, answer, err := api.send(noise, http.MethodPatch, fmt.Sprintf("managedservices/s-%d-0", client), "application/merge-patch+json", patch); {
				case code == http.StatusOK:
					written.Add(int64(len(answer)))
				case code != http.StatusTooManyRequests && noise.Err() == nil:
					t.Errorf("a write gave %d: %s, %v", code, answer, err)
					return
				}
			}
		})
	}
	eventually(t, "the Project's writes are refused", func() error {
		all, err := scrape(t, hub)
		if all[`kdc_services_throttled_requests_total{limit="writes"}`] == 0 {
			return fmt.Errorf("it has written %d MiB: %w", written.Load()>>20, err)
		}
		return nil
	})
	quiet.readyService(t, "orders", "db")
	stop()
	// The burst is 32 MiB, and the rate adds 12 in the longest time that a step may take.
	if t.Logf("the writers stored %d MiB", written.Load()>>20); written.Load() > 48<<20 {
		t.Error("that is more than the Project's share")
	}

	gitOps := quiet.rawAPI(t, sandbox.Developer)
	together(t, 10, func(client int) error {
		for i := client * 100; i < (client+1)*100; i++ {
			manifest := fmt.Sprintf("apiVersion: %s\nkind: ServiceBinding\nmetadata: {name: app-%d, labels: {app.kubernetes.io/part-of: shop}}\n"+
				"spec: {serviceRef: {name: later-%[2]d}, role: owner, consumer: {namespace: shop}}\n", v1alpha1.SchemeGroupVersion, i)
			code, answer, err := gitOps.send(ctx, http.MethodPatch, fmt.Sprintf("servicebindings/app-%d?fieldManager=gitops", i), "application/apply-patch+yaml", manifest)
			if code != http.StatusCreated {
				return fmt.Errorf("a sync of 1,000 objects gave %d: %s, %w", code, answer, err)
			}
		}
		return nil
	})
}
