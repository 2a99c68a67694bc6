package protocol

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MaxTextBytes bounds one Text.
const MaxTextBytes = 512

const ellipsis = "..."

// Text is free text from a tenant cluster: printable, bounded and untrusted.
// On the hub it may be stored in a ServiceDataPlaneReport only.
type Text string

// NewText escapes whatever a terminal would not print as it is, and cuts the
// result to MaxTextBytes. Applying it twice changes nothing more.
func NewText(s string) Text {
	var out strings.Builder
	cut := 0 // the longest prefix that leaves room for the ellipsis
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		switch {
		case out.Len() > MaxTextBytes:
			return Text(out.String()[:cut] + ellipsis)
		case out.Len() <= MaxTextBytes-len(ellipsis):
			cut = out.Len()
		}
	}
	return Text(out.String())
}

// Source says where in the tenant cluster a Note comes from.
type Source string

// The sources of notes.
const (
	SourceAPIServer Source = "APIServer" // an error body, or a TLS or transport error
	SourceWarning   Source = "Warning"   // a warning header
	SourceProbe     Source = "Probe"
	SourceNode      Source = "Node"
	SourceEngine    Source = "Engine"
	SourceRunner    Source = "Runner"
)

// Note is one piece of free text and what it is about.
type Note struct {
	Source  Source `json:"source"`
	Subject Text   `json:"subject,omitempty"`
	Text    Text   `json:"text"`
}

// NewNote escapes and bounds both strings.
func NewNote(source Source, subject, text string) Note {
	return Note{Source: source, Subject: NewText(subject), Text: NewText(text)}
}

func vetNotes(notes []Note, limit int) []Note {
	var vetted []Note
	for _, n := range notes[:min(len(notes), limit)] {
		if !slices.Contains([]Source{SourceProbe, SourceNode, SourceEngine}, n.Source) {
			n.Source = SourceRunner // a runner cannot speak for the hub's own connection
		}
		vetted = append(vetted, NewNote(n.Source, string(n.Subject), string(n.Text)))
	}
	return vetted
}
