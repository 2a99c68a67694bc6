package jobs

import (
	"encoding/json"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/printable"
)

// FuzzTypedValues reads a text as each kind of value that users type. The hub must be sent what was read.
func FuzzTypedValues(f *testing.F) {
	for _, text := range []string{" 2", "1.5 GiB", "500m", "15m ago", "2026-03-02 09:30:00+01", "2026-03-02t09:30z", "yes", "a, b,", "1e3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		accepted := func(err error) bool {
			if err != nil && err.Error() != printable.String(err.Error()) {
				t.Errorf("the refusal %q is not printable", err)
			}
			return err == nil
		}
		send := func(value, received any) {
			sent, err := json.Marshal(value)
			if err == nil {
				err = json.Unmarshal(sent, received)
			}
			if err != nil {
				t.Fatalf("%v cannot be sent: %v", value, err)
			}
		}
		if count, err := parseCount("instances", text); accepted(err) && count != nil && *count < 0 {
			t.Errorf("the count is %d", *count)
		}
		for _, parse := range []func() (*resource.Quantity, error){
			func() (*resource.Quantity, error) { return parseBytes("memory", text) },
			func() (*resource.Quantity, error) { return parseQuantity("cpu", text, "2") },
		} {
			if quantity, err := parse(); accepted(err) && quantity != nil {
				var received resource.Quantity
				if send(quantity, &received); received.Sign() <= 0 || !received.Equal(*quantity) {
					t.Errorf("%s arrives as %s", quantity.AsDec(), received.AsDec())
				}
			}
		}
		if at, err := ParseTime(text, time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)); accepted(err) && at != nil {
			var received *metav1.Time
			if send(at, &received); !received.Equal(at) {
				t.Errorf("%s arrives as %v", at, received)
			}
		}
		for _, kind := range []ParameterType{IntegerParameter, NumberParameter, BooleanParameter, ListParameter} {
			if value, err := (Parameter{Type: kind}).parse(text); accepted(err) {
				send(value, new(any))
			}
		}
	})
}
