package protocol

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func fullReport() Report {
	return Report{
		ConfigID: Trust{}.ConfigID(), RunnerVersion: "1.2.3",
		Families: []Family{{Name: "postgresql", AdapterVersion: 1, Admission: Failed(ReasonWebhookMissing)}},
		Egress:   []Check{Failed(ReasonUnreachable)}, ObjectStore: new(Failed(ReasonServerError)), InClusterAPI: Passed(),
		Discovery: &Discovery{Capabilities: []Capability{CapabilityVolumeExpansion}, StorageClasses: []StorageClass{{Name: "fast"}}},
		Nodes: &Nodes{
			NotReady: 1, NotReadyNames: []string{"worker-1"}, Workers: 3, AverageCPUMillis: 4000, AverageMemoryBytes: 8 << 30,
			Inventory: []WorkerShape{{CPUMillis: 3000, MemoryBytes: 4 << 30, Count: 2}},
		},
		Notes: []Note{NewNote(SourceNode, "worker-1", "the kubelet stopped")},
	}
}

func fullStatus() InstanceStatus {
	return InstanceStatus{
		AcceptedSequence: 3, AppliedSequence: 2, AppliedRevision: 2, Refused: ReasonReplayed, Waiting: ReasonFinalBackupRunning, Fenced: true,
		Engine: &Engine{Ready: Failed(ReasonDiskFull), Connectivity: Passed(), Backup: Passed(), UID: testUID, Version: "17.6", Primary: 1},
		Receipt: &Receipt{
			Sequence: 3, Action: ActionDelete, Outcome: OutcomeDestroyed, Reason: ReasonDeleted,
			FinalBackupID: "20260102T030405", At: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		},
		Notes: []Note{NewNote(SourceEngine, "phase", "Not enough disk space")},
	}
}

// eachString visits every string below v, whatever fields are added later.
func eachString(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.String:
		visit(v)
	case reflect.Pointer:
		eachString(v.Elem(), visit)
	case reflect.Slice:
		for i := range v.Len() {
			eachString(v.Index(i), visit)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				eachString(value, visit)
			}
		}
	default:
	}
}

// checkStrict fails if a Text is not printable and bounded, or another string
// is more than an identifier.
func checkStrict(t *testing.T, parsed any) {
	eachString(reflect.ValueOf(parsed), func(v reflect.Value) {
		s := v.String()
		if v.Type() == reflect.TypeFor[Text]() {
			if len(s) > MaxTextBytes || !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("the text %q is not printable and bounded", s)
			}
		} else if s != "" && !isSubdomain(strings.ToLower(s)) {
			t.Errorf("a %s holds the free text %q", v.Type(), s)
		}
	})
}

func checkParser[T message](t *testing.T, full func() T, parse func(string) (T, error)) {
	got, err := parse(Encode(full()))
	if diff := cmp.Diff(full(), got); err != nil || diff != "" {
		t.Fatalf("error %v, difference after a round trip (-want +got):\n%s", err, diff)
	}
	for target := 0; ; target++ {
		planted, seen := full(), 0
		eachString(reflect.ValueOf(&planted), func(v reflect.Value) {
			if seen++; seen-1 == target {
				v.SetString("free text\x1b[2J")
			}
		})
		if target == seen {
			return
		}
		got, err := parse(Encode(planted))
		if checkStrict(t, got); err != nil && !errors.Is(err, ErrMalformed) {
			t.Errorf("string %d: unexpected error %v", target, err)
		}
	}
}

func TestFreeTextSurvivesParsingOnlyInNotes(t *testing.T) {
	t.Run("report", func(t *testing.T) { checkParser(t, fullReport, ParseReport) })
	t.Run("status", func(t *testing.T) { checkParser(t, fullStatus, ParseInstanceStatus) })
}

func TestAReasonFromAnotherFieldsSetIsUnrecognized(t *testing.T) {
	report := fullReport()
	report.Egress = []Check{Failed(ReasonDeleted), {}, {OK: true, Reason: "Marker"}}
	got, err := ParseReport(Encode(report))
	if diff := cmp.Diff([]Check{Failed(ReasonUnrecognized), Failed(ReasonUnrecognized), Passed()}, got.Egress); err != nil || diff != "" {
		t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
	}
}

func TestAReportWithImpossibleNumbersIsRefused(t *testing.T) {
	for name, edit := range map[string]func(*Nodes){
		"negative room":              func(n *Nodes) { n.Inventory[0].CPUMillis = -1 },
		"room that would overflow":   func(n *Nodes) { n.Inventory[0].MemoryBytes = 1 << 62 },
		"more usable than workers":   func(n *Nodes) { n.Inventory[0].Count = 4 },
		"too many shapes":            func(n *Nodes) { n.Inventory = make([]WorkerShape, MaxWorkerShapes+1) },
		"a negative number of nodes": func(n *Nodes) { n.NotReady = -1 },
	} {
		report := fullReport()
		edit(report.Nodes)
		if _, err := ParseReport(Encode(report)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLongListsAreCut(t *testing.T) {
	report := fullReport()
	report.Notes = slices.Repeat(report.Notes, 100)
	report.Nodes.NotReady, report.Nodes.NotReadyNames = 100, slices.Repeat([]string{"worker"}, 100)
	got, err := ParseReport(Encode(report))
	if err != nil || len(got.Notes) != MaxReportNotes || len(got.Nodes.NotReadyNames) != MaxNodeNames {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAReceiptNeedsAFenceAndAKnownOutcome(t *testing.T) {
	for name, edit := range map[string]func(*InstanceStatus){
		"no fence":           func(s *InstanceStatus) { s.Fenced = false },
		"an unknown outcome": func(s *InstanceStatus) { s.Receipt.Outcome = "Gone" },
		"for a revision":     func(s *InstanceStatus) { s.Receipt.Action = ActionRevision },
	} {
		status := fullStatus()
		edit(&status)
		if _, err := ParseInstanceStatus(Encode(status)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFieldsOfALaterReleaseAreSkipped(t *testing.T) {
	got, err := ParseInstanceStatus(`{"version":1,"later":true,"body":{"acceptedSequence":7,"later":{}}}`)
	if err != nil || got.AcceptedSequence != 7 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTextIsEscapedAndCapped(t *testing.T) {
	for input, want := range map[string]Text{
		"naïve \"text\" \\":               "naïve \"text\" \\",
		"a\nb\x1b[2J\u202e\u0085":         `a\nb\x1b[2J\u202e\u0085`,
		"\xff":                            "\ufffd",
		strings.Repeat("x", MaxTextBytes): Text(strings.Repeat("x", MaxTextBytes)),
		strings.Repeat("é", MaxTextBytes): Text(strings.Repeat("é", 254) + "..."),
	} {
		if got := NewText(input); got != want || NewText(string(got)) != want {
			t.Errorf("%q: got %q, want %q both once and twice", input, got, want)
		}
	}
}

func TestAPinAdmitsOnlyLaterGenerationsOfItsPlane(t *testing.T) {
	for _, c := range []struct {
		released bool
		offered  Audience
		want     bool
	}{
		{false, Audience{"dp-a", 2}, true},
		{false, Audience{"dp-a", 3}, true},
		{false, Audience{"dp-a", 1}, false},
		{false, Audience{"dp-b", 9}, false},
		{true, Audience{"dp-b", 1}, true},
		{true, Audience{"dp-a", 1}, false},
	} {
		if got := (Pin{Audience{"dp-a", 2}, c.released}).Admits(c.offered); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func fuzzParser[T message](f *testing.F, seed T, parse func(string) (T, error)) {
	for _, payload := range []string{Encode(seed), "", `{"version":1,"body":null}`, fmt.Sprintf(`{"version":%d}`, Version+1)} {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		if parsed, valid := checkStable(t, payload, parse); valid {
			checkStrict(t, parsed)
		}
	})
}

func FuzzParseReport(f *testing.F)         { fuzzParser(f, fullReport(), ParseReport) }
func FuzzParseInstanceStatus(f *testing.F) { fuzzParser(f, fullStatus(), ParseInstanceStatus) }

// FuzzParseEnrolment covers the small parsers: each accepts only what it would write the same way again.
func FuzzParseEnrolment(f *testing.F) {
	trust := Trust{Audience: testAudience, Keys: trusted, HeartbeatTimeout: time.Minute, Config: Config{Families: []string{"postgresql"}}}
	for _, seed := range []string{
		Encode(trust), Encode(Pin{Audience: testAudience}), Encode(Heartbeat{Generation: 1}), testAudience.String(), "status-" + string(revision().Instance.UID), "a\x1b[2J\xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		checkStable(t, input, ParseTrust)
		checkStable(t, input, ParsePin)
		checkStable(t, input, ParseHeartbeat)
		if ref, ok := ParseRef(input); ok && ref.Name() != input {
			t.Errorf("the name was read as %q", ref.Name())
		}
		if audience, ok := parseAudience(input); ok && audience.String() != input {
			t.Errorf("the audience was read as %q", audience)
		}
		text := NewText(input)
		if checkStrict(t, text); NewText(string(text)) != text {
			t.Errorf("escaping %q again changes it", text)
		}
	})
}

// checkStable returns what it has parsed, if the payload is valid.
func checkStable[T message](t *testing.T, payload string, parse func(string) (T, error)) (T, bool) {
	parsed, err := parse(payload)
	if err != nil {
		if !slices.Contains([]error{ErrMalformed, ErrTooLarge, ErrUnsupportedVersion}, err) {
			t.Errorf("the error %q may quote its input", err)
		}
		return parsed, false
	}
	if again, err := parse(Encode(parsed)); err != nil || Encode(again) != Encode(parsed) {
		t.Errorf("parsing %s again gives %s, %v", Encode(parsed), Encode(again), err)
	}
	return parsed, true
}
