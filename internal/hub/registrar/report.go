package registrar

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// reportInterval keeps a cluster whose text never stops changing from filling the hub's etcd.
const reportInterval = 5 * time.Second

// writeReport stores the free text from the tenant's cluster, and returns when to reconcile again.
// While the connection's state is unknown, the last report stays.
func (r *registrar) writeReport(ctx context.Context, d decision, local *localState) (time.Duration, error) {
	if d.plane == nil || d.remove || d.observation.Connection.State == remote.Unknown {
		return 0, nil
	}
	want := reportOf(d.observation.Notes)
	stored := r.Cache.Reports.Get("", d.plane.Name)
	if stored != nil && equality.Semantic.DeepEqual(stored.Status, want) {
		return 0, nil
	}
	if wait := reportInterval - time.Since(local.reportedAt); wait > 0 {
		return wait, nil
	}

	reports := r.Client.ServicesV1alpha1().ServiceDataPlaneReports()
	var err error
	if stored == nil {
		_, err = reports.Create(ctx, &v1alpha1.ServiceDataPlaneReport{ObjectMeta: metav1.ObjectMeta{Name: d.plane.Name}, Status: want}, metav1.CreateOptions{})
	} else {
		stored = stored.DeepCopy()
		stored.Status = want
		_, err = reports.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return 0, fmt.Errorf("writing the plane's report: %w", err)
	}
	local.reportedAt = time.Now()
	// Check again later: if the notes change back before the cache has this write, they look unchanged.
	return reportInterval, nil
}

func reportOf(notes []protocol.Note) v1alpha1.ServiceDataPlaneReportStatus {
	kept := min(len(notes), v1alpha1.MaxReportEntries)
	status := v1alpha1.ServiceDataPlaneReportStatus{Omitted: int32(len(notes) - kept)}
	for _, note := range notes[:kept] {
		status.Entries = append(status.Entries, v1alpha1.ReportEntry{
			Source:  string(note.Source),
			Subject: v1alpha1.TenantText(note.Subject),
			Text:    v1alpha1.TenantText(note.Text),
		})
	}
	return status
}
