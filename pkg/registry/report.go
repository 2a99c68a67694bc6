package registry

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type report = v1alpha1.ServiceDataPlaneReport

// reportKind has no column for the tenant's text, which is untrusted and should be read only on purpose.
func reportKind() kind[*report, struct{}, v1alpha1.ServiceDataPlaneReportStatus] {
	return kind[*report, struct{}, v1alpha1.ServiceDataPlaneReportStatus]{
		resource: "servicedataplanereports",
		parts: func(r *report) (*struct{}, *v1alpha1.ServiceDataPlaneReportStatus) {
			return &struct{}{}, &r.Status
		},
		validate:      validation.Report,
		hubWritten:    true,
		createsStatus: true,
		columns: []column[*report]{
			numberColumn("Entries", "The number of entries.", func(r *report) int64 { return int64(len(r.Status.Entries)) }),
			numberColumn("Omitted", "The number of entries that did not fit.", func(r *report) int64 { return int64(r.Status.Omitted) }),
		},
	}
}
