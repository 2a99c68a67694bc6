package cli

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// A screen is the only way from the plugin to a person's terminal. It escapes
// every argument, so text from an object cannot move the cursor or forge a line.
type screen struct {
	to io.Writer
	// live is true for a terminal. coloured also needs NO_COLOR to be unset.
	live, coloured bool
	// transient is true while the last line is one that the next will replace.
	transient bool
}

func newScreen(to io.Writer) *screen {
	live := isTerminal(to) && os.Getenv("TERM") != "dumb"
	return &screen{to: to, live: live, coloured: live && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// escape spells out whatever a terminal would not print as it is.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// painted is text that has been escaped already.
type painted string

type colour string

const (
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

func (s *screen) paint(c colour, text string) painted {
	if !s.coloured {
		return painted(escape(text))
	}
	return painted("\x1b[" + string(c) + "m" + escape(text) + "\x1b[0m")
}

func (s *screen) print(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		if _, done := arg.(painted); done || reflect.ValueOf(arg).CanInt() {
			safe[i] = arg
		} else {
			safe[i] = escape(fmt.Sprint(arg))
		}
	}
	s.clearTransient()
	fmt.Fprintf(s.to, format, safe...)
}

func (s *screen) line(format string, args ...any) { s.print(format+"\n", args...) }

// paragraph wraps text to the terminal's width. In a pipe it stays one line, for grep.
func (s *screen) paragraph(indent, text string) {
	const comfortable = 100
	words := strings.Fields(escape(text))
	for len(words) > 0 {
		count, length := 1, len(indent)+len(words[0])
		for ; count < len(words); count++ {
			if length += 1 + len(words[count]); s.live && length >= min(s.width(), comfortable) {
				break
			}
		}
		s.line("%s%s", indent, strings.Join(words[:count], " "))
		words = words[count:]
	}
}

func (s *screen) width() int {
	const usual = 80
	if file, ok := s.to.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 1 {
			return width
		}
	}
	return usual
}

// showTransient shows, on a terminal only, a line that the next output replaces.
func (s *screen) showTransient(text string) {
	if s.live {
		shown := []rune(escape(text))
		s.print("%s", s.paint(faint, string(shown[:min(len(shown), s.width()-1)])))
		s.transient = true
	}
}

func (s *screen) clearTransient() {
	if s.transient {
		s.transient = false
		fmt.Fprint(s.to, "\r\x1b[K")
	}
}

func (s *screen) table(indent string, rows [][]string) {
	s.clearTransient()
	columns := tabwriter.NewWriter(s.to, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		fmt.Fprintln(columns, indent+strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a closed pipe ends the program by its signal
}

// A verdict is the result of a check.
type verdict string

const (
	passed  verdict = "pass"
	failed  verdict = "FAIL"
	waiting verdict = "wait"
	skipped verdict = "skip"
)

// mark is a symbol on a terminal, and a word in a pipe.
func (s *screen) mark(v verdict) painted {
	switch {
	case !s.live:
		return painted(v)
	case v == passed:
		return s.paint(green, "✓")
	case v == failed:
		return s.paint(red, "✗")
	case v == waiting:
		return s.paint(yellow, "?")
	default:
		return s.paint(faint, "-")
	}
}

// bar shows a share between 0 and 1. Any share above 0 fills at least one cell, and only 1 fills them all.
func (s *screen) bar(share float64) painted {
	const cells, crowded = 20, 0.85
	used := 0
	if share >= 1 {
		used = cells
	} else if share > 0 {
		used = max(int(share*cells), 1)
	}
	if !s.live {
		return painted("[" + strings.Repeat("#", used) + strings.Repeat(".", cells-used) + "]")
	}
	shade := green
	if share >= crowded {
		shade = red
	}
	return s.paint(shade, strings.Repeat("█", used)) + s.paint(faint, strings.Repeat("░", cells-used))
}
