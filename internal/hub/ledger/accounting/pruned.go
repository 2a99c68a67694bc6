package accounting

import "github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"

// PrunedOperation is what the hub keeps of an operation that it has deleted, for as long as the
// Project exists. A manifest in Git outlives any retention, and must not run when it is applied again.
type PrunedOperation struct {
	Name string `json:"name"`
	// Request is a digest of what the operation asked for.
	Request string `json:"request"`
	// Status has no conditions.
	Status v1alpha1.ServiceOperationStatus `json:"status"`
}
