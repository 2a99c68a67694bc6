package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// patience is how long anything may take on a small, busy machine.
const patience = 2 * time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

func either[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}

// deadline returns a context for one step of a test. It also works in cleanups.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until condition returns nil, or fails with its last error.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	if err := kube.Until(deadline(t), condition); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// consistently fails unless condition returns nil throughout period.
func consistently(t *testing.T, what string, period time.Duration, condition func() error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if err := condition(); err != nil {
			t.Fatalf("expected throughout %s that %s: %v", period, what, err)
		}
	}
}

// hasCondition returns nil if a condition has the status and, unless that is
// empty, the reason.
func hasCondition(conditions []metav1.Condition, conditionType string, status metav1.ConditionStatus, reason string) error {
	got := meta.FindStatusCondition(conditions, conditionType)
	switch {
	case got == nil:
		return fmt.Errorf("there is no condition %s", conditionType)
	case got.Status != status || reason != "" && got.Reason != reason:
		return fmt.Errorf("%s is %s: %s: %s", conditionType, got.Status, got.Reason, got.Message)
	}
	return nil
}
