package services_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/internal/hub/services"
	"github.com/servicehub/servicehub/internal/hub/storage/election"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

const receiptWindow = time.Hour

var (
	check      = apitest.Check
	errCrashed = errors.New("the hub has crashed")
)

// fuse lets a term make a number of writes: to the API, the ledger or the tenant cluster.
type fuse struct {
	mu    sync.Mutex
	left  int
	crash context.CancelFunc
	// reads counts the uncached reads of the API and the ledger.
	reads atomic.Int64
}

// write loses the answer to the last write, as a crash does.
func (f *fuse) write(do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left == 0 {
		return errCrashed
	}
	err := do()
	if f.left--; f.left == 0 {
		f.crash()
		return errCrashed
	}
	return err
}

type fusedTransport struct {
	http.RoundTripper
	fuse *fuse
}

func (t fusedTransport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
		t.fuse.reads.Add(1)
		return t.RoundTripper.RoundTrip(r)
	}
	err = t.fuse.write(func() (err error) {
		response, err = t.RoundTripper.RoundTrip(r) //nolint:bodyclose // The caller closes it, or its context has ended.
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

type fusedKV struct {
	clientv3.KV
	fuse *fuse
}

func (kv fusedKV) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	kv.fuse.reads.Add(1)
	return kv.KV.Get(ctx, key, options...)
}

func (kv fusedKV) Txn(ctx context.Context) clientv3.Txn { return &fusedTxn{kv.KV.Txn(ctx), kv.fuse} }

type fusedTxn struct {
	txn  clientv3.Txn
	fuse *fuse
}

func (t *fusedTxn) If(cs ...clientv3.Cmp) clientv3.Txn   { t.txn.If(cs...); return t }
func (t *fusedTxn) Then(ops ...clientv3.Op) clientv3.Txn { t.txn.Then(ops...); return t }
func (t *fusedTxn) Else(ops ...clientv3.Op) clientv3.Txn { t.txn.Else(ops...); return t }
func (t *fusedTxn) Commit() (reply *clientv3.TxnResponse, err error) {
	err = t.fuse.write(func() (err error) {
		reply, err = t.txn.Commit()
		return err
	})
	return reply, err
}

// hub is the real storage, ledger and controllers, with one Active plane.
type hub struct {
	*servertest.Server
	api        typed.ServicesV1alpha1Interface
	cache      *controller.Cache
	tenant     *tenant
	leadership election.Leadership
	ledger     *ledger.Ledger
	retention  time.Duration
	// operationRetention and management may be changed between terms.
	operationRetention time.Duration
	management         services.Management
}

func newHub(t *testing.T) *hub {
	server := servertest.Start(t)
	ctx, api := t.Context(), server.Client.ServicesV1alpha1()
	h := &hub{Server: server, api: api, cache: controller.NewCache(server.Stores), leadership: server.Leadership(t), retention: time.Hour}
	h.operationRetention, h.management = time.Hour, management{}
	h.ledger = ledger.New(ledger.NewBooks(server.Etcd, "/ledger"), h.leadership)
	h.tenant = &tenant{t: t, hub: server, books: h.ledger.Books, work: make(chan struct{}, 1), instances: map[types.UID]*instance{}}

	plan := apitest.Plan(t)
	plan.Spec.MaxInstancesPerProject = 0
	_, planErr := api.ManagedServicePlans().Create(ctx, plan, metav1.CreateOptions{})
	_, classErr := api.ManagedServiceClasses().Create(ctx, apitest.Class(t), metav1.CreateOptions{})
	_, bundleErr := api.ServiceFamilyBundles().Create(ctx, apitest.Bundle(t), metav1.CreateOptions{})
	_, connectivityErr := api.ConnectivityClasses().Create(ctx,
		&v1alpha1.ConnectivityClass{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ConnectivityTenantNative}}, metav1.CreateOptions{})
	_, profileErr := api.ProviderProfiles().Create(ctx, apitest.Shipped[*v1alpha1.ProviderProfile](t, "catalog/providerprofile.yaml"), metav1.CreateOptions{})
	plane, err := api.ServiceDataPlanes().Create(ctx, apitest.ActivePlane(), metav1.CreateOptions{})
	check(t, errors.Join(planErr, classErr, bundleErr, connectivityErr, profileErr, err))
	plane.Status = apitest.ActivePlane().Status
	_, err = api.ServiceDataPlanes().UpdateStatus(ctx, plane, metav1.UpdateOptions{})
	check(t, err)
	_, err = h.ledger.SyncInventory(ctx, plane, (&link{tenant: h.tenant}).Plane(plane.Name))
	check(t, err)

	var background sync.WaitGroup
	background.Go(func() { h.cache.Run(ctx) })
	background.Go(func() { h.tenant.run(ctx) })
	t.Cleanup(background.Wait)
	<-h.cache.Synced()
	return h
}

// lead runs terms that crash after the given number of writes (never, if it is
// negative), until goal holds or the terms are used up. It reports whether goal holds.
func (h *hub) lead(t *testing.T, terms, writes int, goal func() error) bool {
	t.Helper()
	for range terms {
		ctx, crash := context.WithCancel(t.Context())
		stopped := h.startTerm(ctx, t, &fuse{left: writes, crash: crash})
		apitest.Eventually(t, "the term crashes or reaches its goal", func() error {
			select {
			case <-ctx.Done():
				return nil
			default:
				return goal()
			}
		})
		crash()
		stopped.Wait()
		if goal() == nil {
			return true
		}
	}
	return false
}

func (h *hub) converge(t *testing.T, goal func() error) {
	t.Helper()
	if !h.lead(t, 1, -1, goal) {
		t.Fatalf("the goal did not last: %v", goal())
	}
}

// crashUntil crashes the hub after every single write, until goal holds. The last terms get more writes, because a status
// that tells what a new leader has yet to read can take the only write of every term.
func (h *hub) crashUntil(t *testing.T, goal func() error) {
	t.Helper()
	if !h.lead(t, enoughTerms, 1, goal) && !h.lead(t, enoughTerms, 5, goal) {
		t.Fatal(goal())
	}
}

func (h *hub) startTerm(ctx context.Context, t *testing.T, f *fuse) *sync.WaitGroup {
	config := rest.CopyConfig(h.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fusedTransport{next, f} })
	client, err := versioned.NewForConfig(config)
	check(t, err)
	books := ledger.New(ledger.NewBooks(fusedKV{h.Etcd, f}, "/ledger"), h.leadership)
	cluster := &link{tenant: h.tenant, fuse: f, verified: map[types.UID]bool{}, sought: map[types.UID]bool{}}
	h.tenant.change(func() { h.tenant.link = cluster })

	running := &sync.WaitGroup{}
	running.Go(func() {
		ledger.Run(ctx, ledger.Config{Client: client, Cache: h.cache, Ledger: books, HubNamespace: servertest.HubNamespace})
	})
	running.Go(func() {
		services.Run(ctx, services.Config{
			Client: client, Cache: h.cache, Management: h.management, Connector: cluster, Ledger: books, Events: &record.FakeRecorder{},
			HubNamespace: servertest.HubNamespace, ReceiptWindow: receiptWindow, RecordRetention: h.retention, OperationRetention: h.operationRetention,
		})
	})
	return running
}

func (h *hub) services() typed.ManagedServiceInterface { return h.api.ManagedServices(apitest.Project) }

func (h *hub) create(t *testing.T, name string, policy v1alpha1.DeletionPolicy) *v1alpha1.ManagedService {
	service := apitest.Service(name)
	service.Spec.DeletionPolicy, service.Annotations = policy, map[string]string{v1alpha1.AnnotationConfirmDelete: name}
	service, err := h.services().Create(t.Context(), service, metav1.CreateOptions{})
	check(t, err)
	return service
}

func (h *hub) disposition(t *testing.T, service types.UID) (*v1alpha1.ServiceDisposition, error) {
	return h.api.ServiceDispositions(servertest.HubNamespace).Get(t.Context(), disposition.Name(service), metav1.GetOptions{})
}

// balanced holds when the ledger equals the held dispositions, and exactly the Active ones have a deployment.
func (h *hub) balanced(t *testing.T) error {
	book, bookErr := h.ledger.Of(t.Context(), apitest.ProjectUID)
	dispositions, dispositionsErr := h.api.ServiceDispositions(servertest.HubNamespace).List(t.Context(), metav1.ListOptions{})
	deployments, deploymentsErr := h.api.ServiceDeployments(servertest.HubNamespace).List(t.Context(), metav1.ListOptions{})
	check(t, errors.Join(bookErr, dispositionsErr, deploymentsErr))

	var held, active int
	for _, d := range dispositions.Items {
		if d.Status.Outcome == v1alpha1.OutcomeActive {
			active++
		}
		charge := book.Reservations[d.Spec.Service.UID].Reserved
		if d.Status.Held() {
			if held++; !accounting.Covers(charge, d.Spec.Reserved) || !accounting.Covers(d.Spec.Reserved, charge) {
				return fmt.Errorf("%s holds %v and is charged %v", d.Spec.Service.Name, d.Spec.Reserved, charge)
			}
		} else if h.tenant.get(d.Spec.InstanceUID()).exists && d.Status.Resolution == nil && d.Status.Outcome != v1alpha1.OutcomeAdopted {
			t.Fatalf("%s is %s, and its instance exists", d.Spec.Service.Name, d.Status.Outcome)
		}
	}
	if held != len(book.Reservations) || active != len(deployments.Items) {
		return fmt.Errorf("%d held and %d Active dispositions, %d reservations, %d deployments", held, active, len(book.Reservations), len(deployments.Items))
	}
	return nil
}
