package console

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// mostMarks bounds the backups that are drawn. More would only overlap.
const mostMarks = 120

// A timeline draws a service's recovery window, and the backups in it.
type timeline struct {
	// From and To are the ends of the window. Until Measured is true, To is only the present.
	From, To metav1.Time
	Measured bool
	Marks    []mark
}

type mark struct {
	// At is the place between the ends, from 0 to 1.
	At    float64
	Time  metav1.Time
	Badge badge
}

// newTimeline takes the backups newest first. It is nil for a service without a recovery window.
func newTimeline(service *jobs.Service, backups []v1alpha1.ServiceBackup, now time.Time) *timeline {
	if service.Status.Backup == nil {
		return nil
	}
	window := service.Status.Backup.RecoveryWindow
	t := &timeline{From: window.Earliest, To: metav1.NewTime(now.Truncate(time.Minute).Add(time.Minute)), Measured: window.Latest != nil}
	if t.Measured {
		t.To = *window.Latest
	}
	span := max(t.To.Sub(t.From.Time), time.Second)
	for _, b := range backups {
		if at := jobs.BackupTime(b); !at.Before(t.From.Time) {
			t.Marks = append(t.Marks, mark{At: min(float64(at.Sub(t.From.Time))/float64(span), 1), Time: metav1.NewTime(at), Badge: backupBadge(b)})
		}
	}
	t.Marks = slices.CompactFunc(t.Marks, func(a, b mark) bool { return int(a.At*mostMarks) == int(b.At*mostMarks) && a.Badge == b.Badge })
	return t
}
