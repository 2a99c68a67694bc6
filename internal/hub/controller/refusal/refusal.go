// Package refusal carries the reason and message with which a rule rejects a request.
package refusal

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/program/printable"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxMessageBytes is far below the API's limit on a condition's message, so a long quoted value cannot
// make a status invalid.
const maxMessageBytes = 2048

// Refusal is a reason for a condition, and the hub's own message that says what to do about it.
type Refusal struct {
	Reason  string
	Message string
	// others are further mistakes in the same request.
	others []*Refusal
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

// All combines independent refusals, so that one answer names every mistake. The result has the reason and message of the first that is not nil.
func All(refusals ...*Refusal) *Refusal {
	var each []*Refusal
	for _, refused := range refusals {
		for _, one := range refused.Each() {
			if !slices.ContainsFunc(each, func(known *Refusal) bool { return known.Message == one.Message }) {
				each = append(each, one)
			}
		}
	}
	if len(each) == 0 {
		return nil
	}
	return &Refusal{Reason: each[0].Reason, Message: each[0].Message, others: each[1:]}
}

// Each takes apart what All has combined. For nil it returns nothing.
func (r *Refusal) Each() []*Refusal {
	if r == nil {
		return nil
	}
	return append([]*Refusal{{Reason: r.Reason, Message: r.Message}}, r.others...)
}

// Text is the message, followed by those of any further mistakes.
func (r *Refusal) Text() string {
	text := r.Message
	for _, other := range r.others {
		text += " " + other.Message
	}
	return text
}

// SetStalled gives an object the condition Stalled for a refusal, and removes that for nil.
func SetStalled(conditions *[]metav1.Condition, why *Refusal, generation int64, now time.Time) {
	if why == nil {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionStalled)
		return
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: why.Reason, Message: why.Text(),
		ObservedGeneration: generation, LastTransitionTime: metav1.Time{Time: now},
	})
}

func (r *Refusal) Error() string {
	return r.Reason + ": " + r.Message
}

// Condition is False for a refusal. For nil it is True, with the given reason and message.
func (r *Refusal) Condition(conditionType, reason, message string) metav1.Condition {
	if r != nil {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: r.Reason, Message: r.Text()}
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}
