package fairshare

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A Project's share of one replica.
const (
	writeBurstBytes, writeBytesPerSecond = 32 << 20, 100 << 10

	// deleteOverdraft lets a Project that has used its share still delete its objects. The overdraft is
	// bounded because a delete writes the object again whenever it changes the finalizers.
	deleteOverdraft = writeBurstBytes / writeBytesPerSecond * time.Second

	// A list is charged its duration, which tracks its real cost whatever the format or compression.
	readBurstMillis, readMillisPerSecond = 30_000, 250
	// A WebSocket cannot be rate-limited by bytes, so it is charged up front for the largest initial list.
	watchStartMillis, webSocketStartMillis = 50, 500

	watchBurstBytes, watchBytesPerSecond = 64 << 20, 8 << 20

	// Together these stay well below the server's own limits on requests in flight, which all Projects share.
	runningLists, waitingLists       = 2, 32
	runningRequests, waitingRequests = 8, 56
	openWatches                      = 200

	longestWait = 5 * time.Second
)

// limit is one part of a share. Its name is a metric's label.
type limit struct {
	name, message string
}

var (
	writeLimit = limit{"writes", fmt.Sprintf("the Project has used its share of writes, which is %d MiB at once and then %d KiB a second",
		writeBurstBytes>>20, writeBytesPerSecond>>10)}
	readLimit    = limit{"reads", "the Project has used its share of the time for lists and new watches; keep a watch open in place of polling"}
	listLimit    = limit{"lists", fmt.Sprintf("the Project has too many lists under way; %d run at a time", runningLists)}
	requestLimit = limit{"requests", fmt.Sprintf("the Project has too many requests under way; %d run at a time", runningRequests)}
	watchLimit   = limit{"watches", fmt.Sprintf("the Project has %d open watches, which is its share; close some", openWatches)}

	throttled = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "kdc_services_throttled_requests_total",
		Help: "Requests that were answered with 429 because their Project had used its share, by limit.",
	}, []string{"limit"})
)

func init() {
	legacyregistry.MustRegister(throttled)
	for _, l := range []limit{writeLimit, readLimit, listLimit, requestLimit, watchLimit} {
		throttled.WithLabelValues(l.name)
	}
}

// exceeded returns a 429 that tells the client to retry after wait.
func (l limit) exceeded(wait time.Duration) error {
	throttled.WithLabelValues(l.name).Inc()
	return apierrors.NewTooManyRequests(l.message, int(max(math.Ceil(wait.Seconds()), 1)))
}

// Filter holds each Project's requests to its share.
type Filter struct {
	exemptGroups []string
	serializer   runtime.NegotiatedSerializer

	written, read, streamed  *Budgets
	lists, requests, watches *seats
}

// NewFilter exempts the operators and Kubernetes' own controllers. Those must be able to delete a Project
// that is at its limits.
func NewFilter(operatorGroups []string, serializer runtime.NegotiatedSerializer) *Filter {
	return &Filter{
		exemptGroups: append([]string{user.SystemPrivilegedGroup, serviceaccount.MakeNamespaceGroupName(metav1.NamespaceSystem)}, operatorGroups...),
		serializer:   serializer,
		written:      NewBudgets(writeBurstBytes, writeBytesPerSecond),
		read:         NewBudgets(readBurstMillis, readMillisPerSecond),
		streamed:     NewBudgets(watchBurstBytes, watchBytesPerSecond),
		lists:        newSeats(runningLists, waitingLists),
		requests:     newSeats(runningRequests, waitingRequests),
		watches:      newSeats(openWatches, 0),
	}
}

// Wrap must run after authorization, so that nobody can spend the share of another's Project.
func (f *Filter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		caller, _ := request.UserFrom(r.Context())
		payer := f.payer(info, caller)
		if payer == "" {
			next.ServeHTTP(w, r)
		} else if err := f.serve(payer, info.Verb, next, w, r); err != nil {
			responsewriters.ErrorNegotiated(err, f.serializer, v1alpha1.SchemeGroupVersion, w, r)
		}
	})
}

// payer returns whose share a request uses, or "" if the request is exempt.
func (f *Filter) payer(info *request.RequestInfo, caller user.Info) string {
	if info == nil || caller == nil || info.APIGroup != v1alpha1.GroupName || f.exempt(caller) {
		return ""
	}
	// Every user may read these two under any namespace's path, so those reads are charged to the caller.
	if info.Resource != "serviceofferings" && info.Resource != "serviceprojects" {
		return info.Namespace
	}
	// A Project can create any number of ServiceAccounts, so they all use its share.
	if namespace, _, err := serviceaccount.SplitUsername(caller.GetName()); err == nil {
		return namespace
	}
	return "user/" + caller.GetName()
}

func (f *Filter) exempt(caller user.Info) bool {
	return caller.GetName() == user.KubeControllerManager ||
		slices.ContainsFunc(caller.GetGroups(), func(group string) bool { return slices.Contains(f.exemptGroups, group) })
}

// serve checks the budgets only once the request has a seat, so that a queued request sees the cost of
// those before it.
func (f *Filter) serve(payer, verb string, next http.Handler, w http.ResponseWriter, r *http.Request) error {
	isList, isWatch := verb == "list" || verb == "deletecollection", verb == "watch"
	pool, full := f.requests, requestLimit
	if isList {
		pool, full = f.lists, listLimit
	} else if isWatch {
		pool, full = f.watches, watchLimit
	}
	free := pool.take(r.Context(), payer, longestWait)
	if free == nil {
		return full.exceeded(0)
	}
	defer free()

	if wait := f.writeWait(payer, verb); wait > 0 {
		return writeLimit.exceeded(wait)
	}
	if wait := f.read.Wait(payer); wait > 0 && (isList || isWatch) {
		return readLimit.exceeded(wait)
	}
	switch {
	case isList:
		defer func(began time.Time) { f.read.Charge(payer, int(time.Since(began).Milliseconds())) }(time.Now())
	case isWatch && wsstream.IsWebSocketRequest(r):
		f.read.Charge(payer, webSocketStartMillis)
	case isWatch:
		f.read.Charge(payer, watchStartMillis)
		w = responsewriter.WrapForHTTP1Or2(pacedWriter{ResponseWriter: w, ctx: r.Context(), budgets: f.streamed, payer: payer})
	}
	next.ServeHTTP(w, r.WithContext(f.written.Paying(r.Context(), payer)))
	return nil
}

func (f *Filter) writeWait(payer, verb string) time.Duration {
	switch verb {
	case "create", "update", "patch":
		return f.written.Wait(payer)
	case "delete", "deletecollection":
		return f.written.Wait(payer) - deleteOverdraft
	default:
		return 0
	}
}
