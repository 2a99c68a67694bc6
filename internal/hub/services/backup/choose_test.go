package backup

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// history has the backups "9", "6" and "3", named after how many hours ago they completed. The last transaction was two hours ago.
type history struct {
	records map[string]*v1alpha1.ServiceBackup
	source  Source
}

func hoursAgo(hours float64) *metav1.Time {
	return &metav1.Time{Time: now.Add(-time.Duration(hours * float64(time.Hour)))}
}

func newHistory(t *testing.T, recoverableTo time.Time) *history {
	placement := apitest.Placement("db")
	h := &history{records: map[string]*v1alpha1.ServiceBackup{}, source: Source{Disposition: disposition.New(placement, v1alpha1.OutcomeActive, "", now)}}
	for newer, hours := range []int{3, 6, 9} {
		record := New(completed("final-2", time.Duration(hours)*time.Hour), apitest.Deployment(t, "db"), placement, now)
		record.Name, record.UID, record.Status.Backup.ID = fmt.Sprint(hours), "uid", fmt.Sprint("id-", hours)
		ExtendWindow(record, recoverableTo, newer)
		SetRestorable(record, h.source, now)
		h.records[record.Name] = record
	}
	return h
}

func (h *history) all() (all []*v1alpha1.ServiceBackup) {
	for _, record := range h.records {
		all = append(all, record)
	}
	return all
}

func TestARequestFindsItsPointOrIsRefused(t *testing.T) {
	at := func(hours float64) Request { return Request{Time: hoursAgo(hours)} }
	ref := func(name string) v1alpha1.BackupReference { return v1alpha1.BackupReference{Name: name} }
	failed := func(h *history) {
		h.records["3"].Status.Verification = &v1alpha1.BackupVerification{Result: v1alpha1.VerificationFailed}
	}
	idle := func(h *history) { *h = *newHistory(t, hoursAgo(7).Time) }
	unmeasured := func(h *history) { *h = *newHistory(t, time.Time{}) }
	gap := func(h *history) {
		h.records["6"].Status.Recovery.ArchiveEndedAt, h.records["9"].Status.Recovery.ArchiveEndedAt = hoursAgo(5), hoursAgo(5)
	}
	replaced := func(h *history) {
		failed(h)
		h.records["3"].Status.Recovery.ArchivePath, h.records["3"].CreationTimestamp = "s3://bucket/db-r1", *hoursAgo(3)
	}
	retained := func(h *history) { h.source.Disposition.Status.Outcome = v1alpha1.OutcomeRetained }
	for name, c := range map[string]struct {
		request Request
		change  func(*history)
		want    string
	}{
		"nothing":                              {Request{}, nil, "3"},
		"a name":                               {Request{Ref: ref("6")}, nil, "6"},
		"an ID":                                {Request{ID: "id-9"}, nil, "9"},
		"a name for an ID":                     {Request{ID: "9"}, nil, "9"},
		"a namesake":                           {Request{Ref: v1alpha1.BackupReference{Name: "6", UID: "another"}}, nil, "refused"},
		"a time":                               {at(4), nil, "6 to a time"},
		"the window's end":                     {at(2), nil, "3 to a time"},
		"the window's start":                   {at(9), nil, "9"},
		"the second of a later backup":         {at(6), nil, "9 to a time"},
		"a time before the window":             {at(9.001), nil, "refused"},
		"a time after the window":              {at(1.999), nil, "ahead"},
		"a time to come":                       {at(-1), nil, "refused"},
		"a time before the named backup":       {Request{Ref: ref("3"), Time: hoursAgo(4)}, nil, "refused"},
		"an old backup whose window lags":      {Request{Ref: ref("9"), Time: hoursAgo(2)}, func(h *history) { h.records["9"].Status.Backup.RecoveryWindow.Latest = hoursAgo(8) }, "9 to a time"},
		"an idle time before a backup":         {at(4), idle, "ahead"},
		"an idle backup's own second":          {at(3), idle, "3"},
		"an unmeasured archive":                {at(1), unmeasured, "3 to a time that it may not reach"},
		"an unmeasured one's future":           {at(-1), unmeasured, "refused"},
		"a time in a gap":                      {at(4), gap, "refused"},
		"a time before a gap":                  {at(5.5), gap, "6 to a time"},
		"the newest that has not failed":       {Request{}, failed, "6"},
		"a failed one by name":                 {Request{Ref: ref("3")}, failed, "3"},
		"a failed one, to verify it again":     {Request{Reverifies: true}, failed, "3"},
		"an expired backup":                    {Request{Ref: ref("9")}, func(h *history) { h.records["9"].Status.Recovery.RetainUntil = hoursAgo(1) }, "refused"},
		"an unresolved source":                 {Request{}, retained, "refused"},
		"one that the caller waits for":        {Request{AwaitsSource: true}, retained, "3"},
		"the newest data after a gap":          {Request{}, func(h *history) { gap(h); failed(h) }, "refused"},
		"the newest data of a replaced engine": {Request{}, replaced, "refused"},
		"a replaced engine's backup by name":   {Request{Ref: ref("6")}, replaced, "6"},
		"no backups":                           {Request{}, func(h *history) { clear(h.records) }, "refused"},
	} {
		h := newHistory(t, hoursAgo(2).Time)
		if c.change != nil {
			c.change(h)
		}
		point, refused := Choose(c.request, h.all(), func(*v1alpha1.ServiceBackup) Source { return h.source }, now)
		got := "refused"
		switch {
		case point.Ahead:
			got = "ahead"
		case refused == nil && point.Unmeasured:
			got = point.Record.Name + " to a time that it may not reach"
		case refused == nil && point.Time != nil:
			got = point.Record.Name + " to a time"
		case refused == nil:
			got = point.Record.Name
		}
		if got != c.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, refused, c.want)
		}
	}
}

func TestAServicesWindowEndsAtItsLastTransactionAndStartsAfterAGap(t *testing.T) {
	h := newHistory(t, hoursAgo(7).Time)
	if got := Summarize(h.all()).Window; !got.Earliest.Equal(hoursAgo(9)) || !got.Latest.Equal(hoursAgo(7)) {
		t.Errorf("with backups after the last transaction, got %+v", got)
	}
	h.records["9"].Status.Recovery.ArchiveEndedAt = hoursAgo(7)
	if got := Summarize(h.all()).Window; !got.Earliest.Equal(hoursAgo(6)) || !got.Latest.Equal(hoursAgo(6)) {
		t.Errorf("after a gap, got %+v", got)
	}
}

func TestOnlyANewerBackupMakesUpForAFailedVerification(t *testing.T) {
	h := newHistory(t, now)
	for i, step := range []struct {
		backup string
		result v1alpha1.VerificationResult
		want   string
	}{
		{"6", v1alpha1.VerificationFailed, "6"}, {"9", v1alpha1.VerificationSucceeded, "6"}, {"3", v1alpha1.VerificationSucceeded, ""}, {"9", v1alpha1.VerificationFailed, ""},
	} {
		h.records[step.backup].Status.Verification = &v1alpha1.BackupVerification{Result: step.result, At: *hoursAgo(float64(-i))}
		if got := Summarize(h.all()).FailedVerification; got != step.want {
			t.Errorf("after %+v, the failed backup is %q", step, got)
		}
	}
}

func TestArchivesStayWhileABackupOrARestoreNeedsThem(t *testing.T) {
	d := &v1alpha1.ServiceDeployment{Spec: apitest.Deployment(t, "db")}
	d.Spec.Replacements = 1
	published := &protocol.Publication{Backups: []protocol.PublishedBackup{completed("final-2", time.Hour)}}
	for name, publication := range map[string]*protocol.Publication{"an unrecorded backup": published, "an unknown list": nil} {
		if at := RemovableAt(ArchivesOf(d, publication, now), nil); !at.Equal(now.Add(week)) {
			t.Errorf("with %s, they go at %s", name, at)
		}
	}
	d.Status.AcknowledgedBackups = []string{"final-2"}
	archives := ArchivesOf(d, published, now)
	if at := RemovableAt(archives, newHistory(t, now).all()); !at.Equal(hoursAgo(3).Add(week)) || fmt.Sprint(archives.Names) != "[db-db-uid db-db-uid-r1]" {
		t.Errorf("%v go at %s", archives.Names, at)
	}
	expectReaders(t, archives)
}

func expectReaders(t *testing.T, archives accounting.ExpiringArchives) {
	restore := v1alpha1.ServiceOperation{Spec: v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationRestoreToNew, ServiceRef: v1alpha1.NameReference{Name: "db"}}}
	target := v1alpha1.ManagedService{Spec: v1alpha1.ManagedServiceSpec{RestoreFrom: &v1alpha1.RestoreSource{ArchivePath: "s3://bucket/db-db-uid-r1"}}}
	if !BeingRead(archives, []v1alpha1.ServiceOperation{restore}, nil) || !BeingRead(archives, nil, []v1alpha1.ManagedService{target}) {
		t.Error("an unfinished restore or an unopened target does not keep them")
	}
	restore.Status.Phase, target.Status.LastBackup = v1alpha1.OperationFailed, &v1alpha1.BackupSummary{}
	if BeingRead(archives, []v1alpha1.ServiceOperation{restore}, []v1alpha1.ManagedService{target}) {
		t.Error("a finished restore or a target with a backup of its own keeps them")
	}
}
