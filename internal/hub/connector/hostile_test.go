package connector

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
)

func answerLists(body string) tenanttest.Interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		isList := r.URL.Path == configMapsPath
		if isList {
			_, _ = io.WriteString(w, body)
		}
		return isList
	}
}

func answerAll(code int) tenanttest.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(code); return true }
}

func TestAMisbehavingClusterGetsAReasonAndCanRecover(t *testing.T) {
	elsewhere := tenanttest.New()
	redirectTarget, _ := serve(t, elsewhere)
	for name, c := range map[string]struct {
		intercept tenanttest.Interceptor
		want      remote.Reason
	}{
		"an endless body":  {tenanttest.EndlessBody, remote.ReasonResponseTooLarge},
		"an endless event": {tenanttest.EndlessEvent, remote.ReasonResponseTooLarge},
		"a flood":          {tenanttest.Flood, remote.ReasonEventFlood},
		"a redirect":       {tenanttest.RedirectTo(redirectTarget.URL), remote.ReasonRedirected},
		"a million items":  {answerLists(`{"items":[{}` + strings.Repeat(",{}", 1e6) + `]}`), remote.ReasonTooManyObjects},
		"endless pages":    {answerLists(`{"metadata":{"resourceVersion":"1","continue":"more"}}`), remote.ReasonTooManyObjects},
		"a web page":       {answerLists("<html>"), remote.ReasonMalformedResponse},
		"empty watches":    {func(_ http.ResponseWriter, r *http.Request) bool { return tenanttest.IsWatch(r) }, remote.ReasonWatchInterrupted},
		"a 401":            {answerAll(http.StatusUnauthorized), remote.ReasonUnauthorized},
		"a 403":            {answerAll(http.StatusForbidden), remote.ReasonForbidden},
		"a 503":            {answerAll(http.StatusServiceUnavailable), remote.ReasonServerError},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, func(o *Options) { o.PollInterval = time.Second })
			f.tenant.Intercept(c.intercept)
			f.SetPlane(planeName, f.spec)
			await(t, "the failure", failed(c.want), f.connection)
			expect(t, "an instance of a failed plane", remote.InstanceObservation{}, f.instance())
			expect(t, "requests to the redirect's target", 0, len(elsewhere.Requests()))
			f.tenant.Intercept(nil)
			await(t, "the recovery", healthy, f.connection)
		})
	}
}

func TestAServerWithAnotherAuthorityGetsNoRequest(t *testing.T) {
	f := newFixture(t)
	_, other := serve(t, tenanttest.New())
	f.spec.Credential = other.Credential
	f.SetPlane(planeName, f.spec)
	await(t, "the failure", failed(remote.ReasonServerCertificateInvalid), f.connection)
	expect(t, "requests", 0, len(f.tenant.Requests()))
}

func TestAClusterThatFallsSilentTimesOut(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.RequestTimeout = time.Second }).enrol()
	f.tenant.Intercept(tenanttest.Silence)
	await(t, "the failure", failed(remote.ReasonTimedOut), f.connection)
}

func TestOnlyASilentConnectionIsCheckedBetweenPolicyChecks(t *testing.T) {
	f := newFixture(t).enrol()
	// checks counts the identity checks between the last two reads of the runner-state guard, or returns 0.
	checks := func() int {
		rounds := strings.Split(strings.Join(f.tenant.Requests(), "\n"), "GET "+stateGuardObjects[0].path()+"\n")
		if len(rounds) < 3 {
			return 0
		}
		return strings.Count(rounds[len(rounds)-2], "/kube-system")
	}
	await(t, "several checks in a silence", true, func() bool { return checks() > 2 })
	await(t, "the checks among heartbeats", 1, func() int {
		f.tenant.Beat(f.spec.Generation, time.Now())
		time.Sleep(testPoll / 5)
		return checks()
	})
}

func TestSilentClustersHoldNothingThatAHealthyOneNeeds(t *testing.T) {
	const silentPlanes = 100
	// No request ever times out here, so anything shared would stay held.
	f := newFixture(t, func(o *Options) { o.RequestTimeout = time.Hour })
	silent := tenanttest.New()
	silent.Intercept(tenanttest.Silence)
	_, spec := serve(t, silent)
	for i := range silentPlanes {
		f.SetPlane(fmt.Sprint("dp-silent-", i), spec)
	}
	await(t, "the hanging requests", silentPlanes, func() int { return len(silent.Requests()) })
	f.enrol().SetInstance(planeName, instanceUID, f.intent(1))
	await(t, "the delivery", 1, f.delivered)
}

func TestTheClustersTextComesOutOnlyAsEscapedNotes(t *testing.T) {
	const marker, escaped = "MARKER\x1b[2J\n", `MARKER\x1b[2J\n`
	f := newFixture(t).enrol()
	planted := []protocol.Note{{Source: protocol.SourceEngine, Subject: marker, Text: marker}}
	report := tenanttest.HealthyReport(f.trust())
	report.Notes = planted
	f.tenant.Put(reportRef, protocol.Encode(report))
	f.tenant.Put(statusRef, protocol.Encode(protocol.InstanceStatus{Waiting: marker, Notes: planted}))
	f.tenant.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			w.Header().Set("Warning", "MARKER")
			tenanttest.Refuse(w, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(marker)))
		}
		return r.Method == http.MethodPost
	})
	f.SetInstance(planeName, instanceUID, f.intent(1))

	subject := protocol.Text(instanceSubject(instanceUID))
	await(t, "the notes", []protocol.Note{
		{Source: protocol.SourceAPIServer, Subject: subject, Text: "forbidden: " + escaped},
		{Source: protocol.SourceEngine, Subject: escaped, Text: escaped},
		{Source: protocol.SourceEngine, Subject: subject + " " + escaped, Text: escaped},
		{Source: protocol.SourceWarning, Subject: "POST " + configMapsPath, Text: "MARKER"},
	}, func() []protocol.Note { return f.Plane(planeName).Notes })
	expect(t, "the report's notes", nil, f.Plane(planeName).Report.Notes)
	expect(t, "the status", protocol.InstanceStatus{Waiting: protocol.ReasonUnrecognized}, f.instance().Status)
	expect(t, "the delivery", remote.ReasonWriteRefused, f.instance().DeliveryFailure)
	expect(t, "the connection", healthy, f.connection())
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestRegisteringRotatingAndRetiringLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	cycle := func(t *testing.T) {
		tenant := tenanttest.New()
		_, first := serve(t, tenant)
		_, rotated := serve(t, tenant)
		for _, f.spec = range []Plane{first, rotated} {
			f.SetInstance(planeName, instanceUID, f.intent(1))
			f.enrol()
		}
		rotated.Mode = remote.Release
		f.SetPlane(planeName, rotated)
		await(t, "the release", remote.Released, func() remote.ReleaseState { return f.Plane(planeName).Release.State })
		f.ForgetInstance(planeName, instanceUID)
		f.RemovePlane(planeName)
	}
	openFiles := func() int { return len(must(os.ReadDir("/dev/fd"))) }
	t.Run("warm-up", cycle)
	goroutines, files, heap := goleak.IgnoreCurrent(), openFiles(), heapInUse()
	for range 100 {
		t.Run("cycle", cycle)
	}
	goleak.VerifyNone(t, goroutines)
	await(t, "the files to close", true, func() bool { return openFiles() <= files })
	if grown := heapInUse() - heap; grown > 2<<20 {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
	expect(t, "planes held", 0, len(f.planes))
}

func TestRemovingAPlaneClosesItsConnection(t *testing.T) {
	f := newFixture(t)
	idle := goleak.IgnoreCurrent()
	f.enrol().RemovePlane(planeName)
	// The server keeps a goroutine for each connection that stays open.
	await(t, "both ends to finish", "<nil>", func() string { return fmt.Sprint(goleak.Find(idle)) })
}

func TestARetiredPlaneWithNothingToVerifyGetsNoRequests(t *testing.T) {
	f := newFixture(t).enrol()
	retired := tenanttest.New()
	_, spec := serve(t, retired)
	spec.Mode = remote.Poll
	f.SetPlane("dp-retired", spec)
	await(t, "the first contact", healthy, func() remote.Health { return f.Plane("dp-retired").Connection })
	f.awaitMorePolls()
	expect(t, "requests", 1, len(retired.Requests()))
}

func TestAPlaneCostsLittleMemoryAndNoReadOfPodsOrNodes(t *testing.T) {
	const planes, budget = 100, 512 << 10
	f := newFixture(t, func(o *Options) { o.PollInterval = time.Hour })
	tenants, specs := make([]*tenanttest.Tenant, planes), make([]Plane, planes)
	for i := range planes {
		tenants[i] = tenanttest.New()
		_, specs[i] = serve(t, tenants[i])
	}
	before := heapInUse()
	for i, spec := range specs {
		name, intent := fmt.Sprint("dp-", i), f.intent(1)
		intent.Binding = spec.Binding
		f.SetInstance(name, instanceUID, intent)
		f.SetPlane(name, spec)
		await(t, "the delivery", 1, func() int64 { return f.Instance(name, instanceUID).Delivered })
	}
	each := (heapInUse() - before) / planes
	t.Logf("%d KiB of heap and stack per plane, the mock's end of the connection included", each>>10)
	if each > budget {
		t.Errorf("that is over %d KiB", budget>>10)
	}
	if slices.ContainsFunc(tenants[0].Requests(), func(r string) bool { return strings.Contains(r, "/pods") || strings.Contains(r, "/nodes") }) {
		t.Errorf("the hub read pods or nodes: %v", tenants[0].Requests())
	}
}
