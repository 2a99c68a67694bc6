// Package refusal carries the reason and message with which a rule rejects a request.
package refusal

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/printable"
)

// maxMessageBytes is far below the API's limit on a condition's message, so a long quoted value cannot
// make a status invalid.
const maxMessageBytes = 2048

// Refusal is a reason for a condition, and the hub's own message that says what to do about it.
type Refusal struct {
	Reason  string
	Message string
}

// New formats the message, and shortens a very long one.
func New(reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: printable.Shorten(fmt.Sprintf(format, args...), maxMessageBytes)}
}

// Unless returns nil if ok holds, and else a new Refusal.
func Unless(ok bool, reason, format string, args ...any) *Refusal {
	if ok {
		return nil
	}
	return New(reason, format, args...)
}

func (r *Refusal) Error() string {
	return r.Reason + ": " + r.Message
}

// Condition is False for a refusal. For nil it is True, with the given reason and message.
func (r *Refusal) Condition(conditionType, reason, message string) metav1.Condition {
	if r != nil {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: r.Reason, Message: r.Message}
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}
