package connector

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
)

func TestAnUnboundPlaneOnlyReadsTheClustersIdentity(t *testing.T) {
	f := newFixture(t)
	f.spec.Binding.KubeSystemUID = ""
	f.SetPlane(planeName, f.spec)
	f.awaitMorePolls()
	expect(t, "the observed UID", f.tenant.UID(), f.Plane(planeName).KubeSystemUID)
	expect(t, "requests", []string{"GET /api/v1/namespaces/kube-system"}, slices.Compact(f.tenant.Requests()))
}

func TestAnotherClusterAtTheAddressIsNeverWrittenTo(t *testing.T) {
	for _, mode := range []remote.Mode{remote.Manage, remote.Release, remote.Poll} {
		f := newFixture(t)
		f.tenant.AddNamespace("kube-system")
		f.spec.Mode = mode
		f.SetInstance(planeName, instanceUID, f.intent(1))
		f.SetPlane(planeName, f.spec)
		await(t, "the mismatch", failed(remote.ReasonClusterMismatch), f.connection)
		expect(t, "requests", []string{"GET /api/v1/namespaces/kube-system"}, slices.Compact(f.tenant.Requests()))
	}
}

func TestTheIdentityIsCheckedAgainBeforeEachDelivery(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.PollInterval = time.Hour }).enrol()
	f.tenant.AddNamespace("kube-system")
	f.SetInstance(planeName, instanceUID, f.intent(1))
	await(t, "the mismatch", failed(remote.ReasonClusterMismatch), f.connection)
	expect(t, "the instruction", "", f.tenant.Payload(instructionRef))
}

func TestTrustAndTheRunnerStateGuardAreRepaired(t *testing.T) {
	f := newFixture(t).enrol()
	want, objects := f.trust(), f.tenant.Paths()
	f.tenant.Put(trustRef, "damaged")
	await(t, "the trust bundle", want, f.trust)
	for _, o := range installedObjects() {
		f.tenant.Remove(o.path)
		await(t, o.title, objects, f.tenant.Paths)
	}
}

func TestMostPollsLeaveThePoliciesAlone(t *testing.T) {
	f := newFixture(t).enrol()
	count := func(objectPath string) int {
		return len(slices.DeleteFunc(f.tenant.Requests(), func(r string) bool { return r != "GET "+objectPath }))
	}
	const polls = 3 * pollsPerPolicyCheck
	await(t, "enough polls", true, func() bool { return count(namespacesPath+"/kube-system") > polls })
	if checks, all := count(stateGuardObjects[0].path()), count(namespacesPath+"/kube-system"); checks < 2 || checks > all/2 {
		t.Errorf("the guard was read %d times in %d polls", checks, all)
	}
}

func TestAPolicyThatWasIntactIsStillCompared(t *testing.T) {
	f := newFixture(t).enrol()
	policy := stateGuardObjects[0].path()
	await(t, "a check of the installed guard", true, func() bool {
		return len(slices.DeleteFunc(f.tenant.Requests(), func(r string) bool { return r != "GET "+policy })) > 2
	})
	f.tenant.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, policy,
		strings.NewReader(`{"metadata":{"name":"`+stateGuardObjects[0].Metadata.Name+`"},"spec":{"failurePolicy":"Ignore"}}`)))
	await(t, "the repair", true, func() bool {
		answer := httptest.NewRecorder()
		f.tenant.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, policy, nil))
		return strings.Contains(answer.Body.String(), `"failurePolicy":"Fail"`)
	})
}

func TestAnIdlePlaneCausesNoWriteAndNoChange(t *testing.T) {
	f := newFixture(t).enrol()
	f.SetInstance(planeName, instanceUID, f.intent(1))
	f.tenant.Beat(2, time.Now())
	await(t, "the delivery", 1, f.delivered)
	f.awaitMorePolls()
	var changes atomic.Int32
	f.Subscribe(func(remote.Change) { changes.Add(1) })
	writes := f.writes()

	f.SetPlane(planeName, f.spec)
	f.SetInstance(planeName, instanceUID, f.intent(1))
	f.tenant.Beat(2, time.Now())
	f.awaitMorePolls()
	expect(t, "writes", writes, f.writes())
	expect(t, "changes", 0, changes.Load())

	f.tenant.Put(statusRef, protocol.Encode(protocol.InstanceStatus{AcceptedSequence: 1}))
	await(t, "the change of the status", 1, changes.Load)
}

func TestAnotherRegistrationsTrustIsLeftAlone(t *testing.T) {
	for reason, audience := range map[remote.Reason]protocol.Audience{
		remote.ReasonSuperseded:        {Plane: planeName, Generation: 3},
		remote.ReasonEnrolledElsewhere: {Plane: "dp-other", Generation: 1},
	} {
		f := newFixture(t)
		keys, _ := f.keyring.Current()
		f.tenant.Put(trustRef, protocol.Encode(protocol.Trust{Audience: audience, Keys: keys.Published, HeartbeatTimeout: time.Minute}))
		f.SetInstance(planeName, instanceUID, f.intent(1))
		f.SetPlane(planeName, f.spec)
		await(t, "the enrolment", failed(reason), func() remote.Health { return f.Plane(planeName).Enrolment })

		f.spec.Mode = remote.Release
		f.SetPlane(planeName, f.spec)
		await(t, "the release", remote.ReleaseProgress{State: remote.ReleaseSuperseded}, func() remote.ReleaseProgress { return f.Plane(planeName).Release })
		expect(t, "writes", []string{}, f.writes())
	}
}

func TestAReleasedClusterCanServeAnotherPlane(t *testing.T) {
	f := newFixture(t)
	f.tenant.Put(pinRef, protocol.Encode(protocol.Pin{Audience: protocol.Audience{Plane: "dp-other", Generation: 7}}))
	f.enrol()
	expect(t, "the pin admits the plane", true, must(protocol.ParsePin(f.tenant.Payload(pinRef))).Admits(f.trust().Audience))
}

func TestARemoteReleaseListsWhatRemainsAndRetries(t *testing.T) {
	f := newFixture(t).enrol()
	f.tenant.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refuse := r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/validatingadmissionpolicies/")
		if refuse {
			tenanttest.Refuse(w, apierrors.NewForbidden(schema.GroupResource{}, "", nil))
		}
		return refuse
	})
	f.spec.Mode = remote.Release
	f.SetPlane(planeName, f.spec)
	release := func() remote.ReleaseProgress { return f.Plane(planeName).Release }
	await(t, "the release", remote.ReleaseProgress{
		Remaining: []string{"ValidatingAdmissionPolicy/kube-dc-service-runner-state"}, Reason: remote.ReasonWriteRefused,
	}, release)

	f.tenant.Intercept(nil)
	await(t, "the release", remote.ReleaseProgress{State: remote.Released}, release)
	expect(t, "objects", []string{tenanttest.Namespaces + "/kube-system"}, f.tenant.Paths())
}

func TestHeartbeatsAreJudgedByTheHubsClock(t *testing.T) {
	const timeout = time.Second
	f := newFixture(t, func(o *Options) { o.HeartbeatTimeout = timeout })
	heartbeat := func() remote.Heartbeat { return f.Plane(planeName).Heartbeat }
	f.tenant.Beat(2, time.Now())
	f.enrol()
	if heartbeat() == remote.HeartbeatFresh {
		t.Error("a heartbeat from before the connection counts")
	}
	await(t, "the first timeout", remote.HeartbeatStale, heartbeat)

	f.tenant.Beat(1, time.Now())
	f.awaitMorePolls()
	expect(t, "after an earlier generation's heartbeat", remote.HeartbeatStale, heartbeat())

	for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		sent := time.Now()
		f.tenant.Beat(2, sent.Add(skew))
		await(t, "the skewed heartbeat", remote.HeartbeatFresh, heartbeat)
		await(t, "its expiry", remote.HeartbeatStale, heartbeat)
		if lasted := time.Since(sent); lasted < timeout {
			t.Errorf("a heartbeat skewed by %s lasted only %s", skew, lasted)
		}
	}
}

func TestOnlyAReportOnTheCurrentConfigurationCounts(t *testing.T) {
	f := newFixture(t).enrol()
	report := func() remote.Health { return f.Plane(planeName).ReportHealth }
	expect(t, "at first", failed(remote.ReasonReportMissing), report())

	short := tenanttest.HealthyReport(f.trust())
	short.Egress = nil
	for _, step := range []struct {
		payload string
		want    remote.Health
	}{
		{protocol.Encode(short), failed(remote.ReasonReportMalformed)},
		{strings.Repeat(" ", 1<<20), failed(remote.ReasonReportTooLarge)},
		{`{"version":99}`, failed(remote.ReasonReportUnsupported)},
		{protocol.Encode(tenanttest.HealthyReport(f.trust())), healthy},
	} {
		f.tenant.Put(reportRef, step.payload)
		await(t, "the report", step.want, report)
		expect(t, "the connection", healthy, f.connection())
	}

	f.spec.Runner.EgressURLs = []string{"https://other.example.com/"}
	f.SetPlane(planeName, f.spec)
	expect(t, "after a new probe URL", failed(remote.ReasonReportOutdated), report())
	expect(t, "the outdated report", nil, f.Plane(planeName).Report)
	await(t, "the new trust bundle", f.spec.Runner, func() protocol.Config { return f.trust().Config })
}

func TestAWatchThatEndsIsResumedQuietly(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.PollInterval = time.Hour }).enrol()
	var failures atomic.Int32
	f.Subscribe(func(remote.Change) {
		if f.connection() != healthy {
			failures.Add(1)
		}
	})
	f.tenant.Put(statusRef, protocol.Encode(protocol.InstanceStatus{AcceptedSequence: 1}))
	accepted := func() int64 { return f.instance().Status.AcceptedSequence }
	await(t, "the status", 1, accepted)

	f.server.CloseClientConnections()
	f.tenant.Put(statusRef, protocol.Encode(protocol.InstanceStatus{AcceptedSequence: 2}))
	await(t, "the next status", 2, accepted)
	expect(t, "reported failures", 0, failures.Load())
}
