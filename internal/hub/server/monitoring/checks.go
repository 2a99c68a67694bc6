package monitoring

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/servicehub/servicehub/internal/hub/controller"
)

// Check is a named health check that reports the problem while holds returns false.
func Check(name string, holds func() bool, problem string) healthz.HealthChecker {
	return healthz.NamedCheck(name, func(*http.Request) error {
		if !holds() {
			return errors.New(problem)
		}
		return nil
	})
}

// LoopCheck is a liveness check that fails while a reconcile is stuck. The restart
// lets another replica lead. A stuck leader would otherwise keep the election.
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
