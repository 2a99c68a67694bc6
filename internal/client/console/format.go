package console

import (
	"fmt"
	"html/template"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func (s *server) functions() template.FuncMap {
	return template.FuncMap{
		"url":      s.url,
		"words":    func(name any) string { return words(fmt.Sprint(name)) },
		"relative": func(t metav1.Time) string { return relative(t.Time, time.Now()) },
		"utc":      func(t metav1.Time) string { return utc(t.Time) },
		"iso":      func(t metav1.Time) string { return t.UTC().Format(time.RFC3339) },
		"percent":  func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
		"quantity": func(q resource.Quantity) string { return q.String() },
		"size":     sizeText,
		"count":    func(n int32, noun string) string { return count(int(n), noun) },
		"resource": func(name string) string { return capitalized(strings.Replace(name, "cpu", "CPU", 1)) },
		"join":     jobs.List,
		"window":   windowText,
		"warning":  warningText,
	}
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// words spells out a name in CamelCase: InClusterAPIHealthy is "In cluster API healthy".
func words(name string) string {
	parts := strings.Fields(wordStart.ReplaceAllString(name, "$1$3 $2$4"))
	for i, part := range parts {
		if part != strings.ToUpper(part) {
			parts[i] = strings.ToLower(part)
		}
	}
	return capitalized(strings.Join(parts, " "))
}

var leadingReason = regexp.MustCompile(`^[A-Z][A-Za-z]+: `)

// warningText leaves out the reason that the hub puts before its message, for programs.
func warningText(warning string) string {
	if strings.HasPrefix(warning, v1alpha1.ReasonApprovalRequired+": ") {
		return awaitsApproval
	}
	return leadingReason.ReplaceAllString(warning, "")
}

// awaitsApproval replaces the hub's message, which is a command for the operator.
const awaitsApproval = "It starts once a platform operator has approved it."

func capitalized(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence turns the text of an error into a sentence.
func sentence(text string) string { return capitalized(strings.TrimSuffix(text, ".")) + "." }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func utc(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 UTC") }

// relative is no finer than a minute, so that a page does not change by the second.
func relative(t, now time.Time) string {
	const day = 24 * time.Hour
	var text string
	switch distance := now.Sub(t).Abs(); {
	case distance < time.Minute:
		return "just now"
	case distance < 2*time.Hour:
		text = count(int(distance/time.Minute), "minute")
	case distance < 2*day:
		text = count(int(distance/time.Hour), "hour")
	default:
		text = count(int(distance.Round(day)/day), "day")
	}
	if t.After(now) {
		return "in " + text
	}
	return text + " ago"
}

func sizeText(size v1alpha1.ServiceSize) string {
	return fmt.Sprintf("%d × %s CPU, %s memory, %s disk", size.Instances, &size.CPU, &size.Memory, &size.Storage)
}

func windowText(w *v1alpha1.MaintenanceWindow) string {
	if w == nil {
		return "None: a change starts at once"
	}
	day := w.Day
	if strings.EqualFold(day, "Any") {
		day = "Daily"
	}
	return fmt.Sprintf("%s at %02d:00 UTC, for %s", day, w.StartHour, count(int(w.DurationMinutes), "minute"))
}

// A tone is the colour and the symbol of a state. The stylesheet has a class for each.
type tone string

const (
	bad   tone = "bad"
	warn  tone = "warn"
	busy  tone = "busy"
	good  tone = "good"
	quiet tone = "quiet"
)

// A badge is a state in a word or two.
type badge struct {
	Tone tone
	Text string
}

func serviceBadge(phase v1alpha1.ServicePhase) badge {
	b := badge{busy, string(phase)}
	switch phase {
	case v1alpha1.ServiceReady:
		b.Tone = good
	case v1alpha1.ServiceRejected, v1alpha1.ServiceDegraded, v1alpha1.ServiceFailed:
		b.Tone = bad
	case v1alpha1.ServicePending, v1alpha1.ServiceRetained:
		b.Tone = warn
	case v1alpha1.ServiceHibernated:
		b.Tone = quiet
	default:
	}
	return b
}

func operationBadge(phase v1alpha1.OperationPhase) badge {
	b := badge{busy, words(string(phase))}
	switch phase {
	case v1alpha1.OperationSucceeded:
		b.Tone = good
	case v1alpha1.OperationFailed, v1alpha1.OperationRejected:
		b.Tone = bad
	case v1alpha1.OperationAwaitingApproval:
		b.Tone = warn
	case v1alpha1.OperationCancelled:
		b.Tone = quiet
	default:
	}
	return b
}

// planeBadge takes whether an Active plane passes its checks.
func planeBadge(phase v1alpha1.RegistrationPhase, works bool) badge {
	switch phase {
	case "":
		return badge{quiet, "Not registered"}
	case v1alpha1.RegistrationActive:
		if works {
			return badge{good, "Active"}
		}
		return badge{warn, "Active, takes no databases"}
	case v1alpha1.RegistrationBootstrapping:
		return badge{busy, "Bootstrapping"}
	case v1alpha1.RegistrationRevoking, v1alpha1.RegistrationRetiringHeld:
		return badge{warn, words(string(phase))}
	case v1alpha1.RegistrationRetired:
		return badge{quiet, "Retired"}
	default:
		return badge{bad, words(string(phase))}
	}
}
