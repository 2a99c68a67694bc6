package registrar

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned/fake"
)

func boundRecord(phase v1alpha1.RegistrationPhase, release v1alpha1.RemoteReleaseState) lifecycle.Record {
	return lifecycle.Record{Registration: v1alpha1.Registration{
		Phase:           phase,
		ProviderProfile: "metal",
		Binding:         &v1alpha1.ClusterBinding{ControlPlane: v1alpha1.Incarnation{UID: "tcp"}, KubeSystemUID: "kube-system"},
		RemoteRelease:   &v1alpha1.RemoteRelease{State: release},
	}}
}

func TestHubCallsAClusterOnlyWhileItHasWorkThere(t *testing.T) {
	unresolved := lifecycle.Placements{Unresolved: 1}
	for name, c := range map[string]struct {
		record     lifecycle.Record
		placements lifecycle.Placements
		want       remote.Mode
	}{
		"no binding":      {record: lifecycle.Record{Registration: v1alpha1.Registration{Phase: v1alpha1.RegistrationBootstrapping}}},
		"Revoking":        {record: boundRecord(v1alpha1.RegistrationRevoking, v1alpha1.RemoteReleaseNotStarted), want: remote.Manage},
		"RetiringHeld":    {record: boundRecord(v1alpha1.RegistrationRetiringHeld, v1alpha1.RemoteReleaseNotStarted), want: remote.Manage},
		"release pending": {boundRecord(v1alpha1.RegistrationPlaneLost, v1alpha1.RemoteReleasePending), unresolved, remote.Release},
		"unresolved":      {boundRecord(v1alpha1.RegistrationRetired, v1alpha1.RemoteReleaseReleased), unresolved, remote.Poll},
		"nothing left":    {record: boundRecord(v1alpha1.RegistrationRetired, v1alpha1.RemoteReleaseAbandoned)},
	} {
		if got := modeOf(c.record, c.placements, false); got != c.want {
			t.Errorf("%s: mode %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyOneOfManyPlanesGetsACluster(t *testing.T) {
	var c claims
	var winners atomic.Int32
	var racing sync.WaitGroup
	for i := range 50 {
		racing.Go(func() {
			if c.take(fmt.Sprint("dp-", i), "kube-system") {
				winners.Add(1)
			}
		})
	}
	racing.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d planes got the cluster", winners.Load())
	}
}

func TestClusterIsFreeOnceItsPlaneHasEnded(t *testing.T) {
	var c claims
	c.sync("first", boundRecord(v1alpha1.RegistrationRetiringHeld, v1alpha1.RemoteReleaseNotStarted))
	c.sync("second", lifecycle.Record{})
	if c.take("second", "tcp") || c.take("second", "kube-system") {
		t.Error("a second plane got the cluster of a retiring one")
	}
	c.sync("first", boundRecord(v1alpha1.RegistrationRetired, v1alpha1.RemoteReleasePending))
	if !c.take("second", "kube-system") {
		t.Error("the cluster of a retired plane is still taken")
	}
}

func TestNothingIsWrittenForAClusterThatWasClaimedAfterTheDecision(t *testing.T) {
	client := fake.NewClientset()
	r := &registrar{Config: Config{Client: client}}
	s := observedState{cluster: cluster{Namespace: "acme", Name: "db", UID: "second"}}
	d := decision{plane: newPlane(s), record: boundRecord(v1alpha1.RegistrationBootstrapping, v1alpha1.RemoteReleaseNotStarted)}
	r.claims.take("dp-first", "kube-system")

	if err := r.write(t.Context(), s, d, &localState{}); !apierrors.IsConflict(err) || len(client.Actions()) > 0 {
		t.Errorf("got %v after the requests %v, want a conflict and none", err, client.Actions())
	}
	if !r.claims.heldByOther(s.planeName(), "kube-system") {
		t.Error("the next reconcile would not see the claim")
	}
}
