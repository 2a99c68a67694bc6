// Package printable makes a client's text fit to quote in a message.
package printable

import (
	"strings"
	"unicode"
)

// String replaces each character that a terminal would not show as itself.
func String(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// Shorten cuts a message to limit bytes. It cuts out the middle, because a
// message that quotes a long value starts with the field and ends with the fix.
func Shorten(message string, limit int) string {
	const gap = " [...] "
	if len(message) <= limit {
		return message
	}
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(message[:half]+gap+message[len(message)-half:], "")
}
