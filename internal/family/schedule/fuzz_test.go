package schedule

import (
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/program/printable"
)

// FuzzCheck compares Check, which stops early, with a look at many more runs.
func FuzzCheck(f *testing.F) {
	for _, expression := range []string{"0 2 * * *", "0,30 1-23/7 29 2 MON-fri", "59 0,23 1,31 * ?", "TZ=UTC @daily"} {
		f.Add(expression, uint16(60))
	}
	f.Fuzz(func(t *testing.T, expression string, minutes uint16) {
		least := time.Duration(minutes) * time.Minute
		if err := Check(expression, least); err != nil {
			if err.Error() != printable.String(err.Error()) {
				t.Errorf("the refusal %q is not printable", err)
			}
			return
		}
		previous := Next(expression, time.Date(2028, time.January, 1, 0, 0, 0, 0, time.UTC))
		if previous.IsZero() {
			t.Fatal("an accepted schedule never runs")
		}
		for range 200 {
			next := Next(expression, previous)
			if next.IsZero() {
				return
			}
			if next.Sub(previous) < least {
				t.Fatalf("an accepted schedule runs at %s and %s", previous, next)
			}
			previous = next
		}
	})
}
