package monitoring

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAReconcileThatIgnoresItsDeadlineFailsLivenessUntilItReturns(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	loop := controller.NewLoop("stuck", func(context.Context, string) (time.Duration, error) {
		close(entered)
		<-release
		return 0, nil
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { loop.Run(t.Context(), 1) })
	loop.Add("key")
	<-entered

	later := LoopCheck(func() time.Time { return time.Now().Add(controller.StalledAfter + time.Second) })
	if err := LoopCheck(time.Now).Check(nil); err != nil {
		t.Errorf("a reconcile that has just begun gives %v", err)
	}
	if err := later.Check(nil); !strings.Contains(fmt.Sprint(err), "loop stuck") {
		t.Errorf("got %v, want the loop's name", err)
	}
	close(release)
	apitest.Eventually(t, "an idle loop passes", func() error { return later.Check(nil) })
}
