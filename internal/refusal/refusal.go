// Package refusal is how a decision says no.
package refusal

import "fmt"

// Refusal is a reason for a condition, and the hub's own message that says what to do about it.
type Refusal struct {
	Reason  string
	Message string
}

// New formats the message.
func New(reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string {
	return r.Reason + ": " + r.Message
}
