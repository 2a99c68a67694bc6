package monitoring

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/servicehub/servicehub/internal/hub/controller"
)

// Check is a named health check that fails with the problem unless holds.
func Check(name string, holds func() bool, problem string) healthz.HealthChecker {
	return healthz.NamedCheck(name, func(*http.Request) error {
		if !holds() {
			return errors.New(problem)
		}
		return nil
	})
}

// LoopCheck fails while a reconcile is stuck. It is for liveness: the restart
// hands the leadership on, which a stuck leader would otherwise keep for ever.
func LoopCheck(now func() time.Time) healthz.HealthChecker {
	return healthz.NamedCheck("controller-loops", func(*http.Request) error {
		for _, loop := range controller.Running(now()) {
			if loop.Busy > controller.StalledAfter {
				return fmt.Errorf("the loop %s has been stuck in one reconcile for %s", loop.Name, loop.Busy.Round(time.Second))
			}
		}
		return nil
	})
}
