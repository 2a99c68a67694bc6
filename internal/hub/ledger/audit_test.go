package ledger_test

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestASuspectIsJudgedByWhatIsStoredNow(t *testing.T) {
	server := servertest.Start(t)
	books := ledger.New(ledger.NewBooks(server.Etcd, "/ledger"), server.Leadership(t))
	config := ledger.Config{Client: server.Client, Ledger: books, HubNamespace: servertest.HubNamespace}
	dispositions := server.Client.ServicesV1alpha1().ServiceDispositions(servertest.HubNamespace)

	// stored has no outcome if there is no disposition.
	type stored struct {
		Outcome v1alpha1.Outcome
		Charged bool
	}
	for name, c := range map[string]struct {
		before, after stored
		drifted       bool
	}{
		"orphan":    {stored{"", true}, stored{v1alpha1.OutcomeWithdrawn, false}, true},
		"placed":    {stored{v1alpha1.OutcomeActive, true}, stored{v1alpha1.OutcomeActive, true}, false},
		"releasing": {stored{v1alpha1.OutcomeDestroyed, true}, stored{v1alpha1.OutcomeDestroyed, false}, false},
		"released":  {stored{v1alpha1.OutcomeDestroyed, false}, stored{v1alpha1.OutcomeDestroyed, false}, false},
		"collected": {stored{"", false}, stored{"", false}, false},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, suspect := t.Context(), apitest.Placement(name)
			if c.before.Charged {
				apitest.Check(t, books.Restore(ctx, suspect))
			}
			if c.before.Outcome != "" {
				_, err := dispositions.Create(ctx, disposition.New(suspect, c.before.Outcome, disposition.CausePlaced, time.Now()), metav1.CreateOptions{})
				apitest.Check(t, err)
			}

			drifted, err := ledger.FreeOrphan(ctx, config, suspect)
			apitest.Check(t, err)

			book, err := books.Of(ctx, suspect.Project.UID)
			apitest.Check(t, err)
			d, err := dispositions.Get(ctx, disposition.Name(suspect.Service.UID), metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				apitest.Check(t, err)
			}
			_, charged := book.Reservations[suspect.Service.UID]
			if after := (stored{d.Status.Outcome, charged}); after != c.after || drifted != c.drifted {
				t.Errorf("got %+v with drift %t, want %+v with drift %t", after, drifted, c.after, c.drifted)
			}
		})
	}
}
