package cli

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// hostileText clears the screen, forges a line, shifts a column and reverses the text.
const hostileText = "a\x1b[2J\r\npass Forged\t\u009b\u202e\xff%s"

func TestTextFromObjectsStaysText(t *testing.T) {
	blockers := []v1alpha1.Blocker{{Reason: hostileText, Hint: hostileText}}
	plane := &v1alpha1.DataPlane{
		ObjectMeta: metav1.ObjectMeta{Namespace: hostileText, Name: hostileText},
		Spec:       v1alpha1.DataPlaneSpec{Cluster: v1alpha1.Incarnation{Name: hostileText}, Families: []string{hostileText}},
		Status: v1alpha1.DataPlaneStatus{
			Phase: v1alpha1.RegistrationRevoking, Reason: hostileText, Revocation: &v1alpha1.Revocation{}, Blockers: blockers,
			Conditions: []v1alpha1.DataPlaneCondition{{Type: hostileText, Reason: hostileText}},
			Capacity:   &v1alpha1.Capacity{Total: v1alpha1.Resources{Storage: []v1alpha1.StorageAmount{{Class: hostileText}}}},
		},
	}
	held := []v1alpha1.Disposition{{
		Spec:   v1alpha1.DispositionSpec{Service: v1alpha1.Incarnation{Name: hostileText}, InstanceNamespace: hostileText},
		Status: v1alpha1.DispositionStatus{Held: true, Outcome: hostileText, Blockers: blockers},
	}}
	for _, live := range []bool{false, true} {
		var out strings.Builder
		to := &screen{to: &out, live: live}
		describePlane(to, plane, held, time.Now())
		to.line("%v", errors.New(hostileText))
		(&session{log: to, warned: map[string]bool{}}).warn(hostileText)
		describeState(to, &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{Name: hostileText}, Status: v1alpha1.ManagedServiceStatus{
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: hostileText, Message: hostileText}},
		}})
		(&jobReport{log: to, results: to}).waiting(jobs.Progress{Done: true, Reason: hostileText, Message: hostileText})
		(&report{to: to}).add(hostileText, failed, hostileText, 0)

		text := out.String()
		if strings.Contains(text, "\npass Forged") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("on a terminal: %t; got %q", live, text)
		}
		if !strings.Contains(text, `a\x1b[2J\r\npass Forged\t\u009b\u202e`) {
			t.Errorf("the text is not spelled out: %q", text)
		}
	}
}

func TestBarIsEmptyOrFullOnlyWhenItsShareIs(t *testing.T) {
	for share, want := range map[float64]int{0: 0, 0.001: 1, 0.5: 10, 0.999: 19, 1: 20, 3: 20, math.Inf(1): 20} {
		if bar := string(new(screen).bar(share)); strings.Count(bar, "#") != want || len(bar) != 22 {
			t.Errorf("share %v: got %s, want %d cells", share, bar, want)
		}
	}
}

func TestProgressHintsOnlyAtWhatPersistsAndOnlyOnce(t *testing.T) {
	var out strings.Builder
	start := time.Now()
	p := newProgress(&screen{to: &out}, start)
	given := &v1alpha1.ServiceDataPlaneGrant{Status: v1alpha1.ServiceDataPlaneGrantStatus{Phase: v1alpha1.GrantBound}}
	plane := &v1alpha1.DataPlane{Status: v1alpha1.DataPlaneStatus{
		Conditions: []v1alpha1.DataPlaneCondition{{Type: "Enrolled", Status: metav1.ConditionTrue}},
		Blockers:   []v1alpha1.Blocker{{Reason: "Stuck", Hint: "Push."}, {Reason: "Passing", Hint: "Wait."}},
	}}
	p.update(given, plane, start)
	plane.Status.Blockers = plane.Status.Blockers[:1]
	for _, after := range []time.Duration{time.Second, hintAfter, 2 * hintAfter} {
		if p.update(given, plane, start.Add(after)) {
			t.Fatal("done with a plane that takes no services")
		}
	}
	if want := "  pass Enrolled\n  wait Stuck\n      Push.\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
