// Package refusal carries the reason and message with which a rule rejects a request.
package refusal

import (
	"fmt"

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
