package accounting

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// ExpiringArchives are what a destroyed instance has left in its Project's bucket. Its deletion grant allowed their removal.
type ExpiringArchives struct {
	Project v1alpha1.Incarnation `json:"project"`
	// Instance has the service's name and the instance's UID.
	Instance v1alpha1.Incarnation `json:"instance"`
	// DataPlane is where the instance ran.
	DataPlane   string               `json:"dataPlane"`
	Endpoint    string               `json:"endpoint"`
	Bucket      string               `json:"bucket"`
	BucketClaim v1alpha1.Incarnation `json:"bucketClaim"`
	// Names has a folder for each engine that the instance has had.
	Names []string `json:"names"`
	// NotBefore is the end of the retention of the backups that have no ServiceBackup.
	NotBefore metav1.Time `json:"notBefore"`
}
