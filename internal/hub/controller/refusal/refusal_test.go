package refusal

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAMessageStaysShortWhateverItQuotes(t *testing.T) {
	message := New("Reason", "spec.field %q is wrong. Mend it.", strings.Repeat("é\x01", 20_000)).Message
	if len(message) > maxMessageBytes || !utf8.ValidString(message) || !strings.HasPrefix(message, "spec.field") || !strings.HasSuffix(message, "Mend it.") {
		t.Errorf("the message has %d bytes: %s", len(message), message)
	}
}
