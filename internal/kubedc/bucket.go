package kubedc

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/program/observed"
)

// BucketClaims are the claims for Projects' backup buckets.
var BucketClaims = Resource[BucketClaim]{
	GroupResource: schema.GroupResource{Group: "objectbucket.io", Resource: "objectbucketclaims"},
	Versions:      []string{"v1alpha1"},
	Parse:         parseBucketClaim,
}

// ErrInvalidBucketName is returned for a claim whose BUCKET_NAME no S3 bucket could have.
var ErrInvalidBucketName = errors.New("BUCKET_NAME is not a valid S3 bucket name")

// maxKeyBytes is far above the size of any real key. It is needed because a Project
// can write the Secret, and the hub holds a copy for each service.
const maxKeyBytes = 512

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

// Bucket is a Project's backup bucket and its key.
type Bucket struct {
	Name            string
	AccessKeyID     string
	SecretAccessKey string
}

// BucketClaim is an ObjectBucketClaim.
type BucketClaim struct {
	UID     types.UID
	Bound   bool
	Created time.Time
}

func parseBucketClaim(object *unstructured.Unstructured) BucketClaim {
	return BucketClaim{UID: object.GetUID(), Bound: stringAt(object, "status", "phase") == "Bound", Created: object.GetCreationTimestamp().Time}
}

// BucketClaimManifest is a claim with the class and the bucket name that Kube-DC would give it, as JSON.
func BucketClaimManifest(project, name string) string {
	return fmt.Sprintf(`{"apiVersion":"objectbucket.io/v1alpha1","kind":"ObjectBucketClaim","metadata":{"name":%q},`+
		`"spec":{"storageClassName":"ceph-bucket","bucketName":%q}}`, name, project+"-"+name)
}

// ParseBucket reads the ConfigMap and the Secret of a Bound claim. It is Absent
// until both are filled in, and Unreadable if a value is invalid.
func ParseBucket(settings *corev1.ConfigMap, key *corev1.Secret) (Bucket, observed.Presence, error) {
	bucket := Bucket{
		Name:            settings.Data["BUCKET_NAME"],
		AccessKeyID:     string(key.Data["AWS_ACCESS_KEY_ID"]),
		SecretAccessKey: string(key.Data["AWS_SECRET_ACCESS_KEY"]),
	}
	switch {
	case bucket.Name == "" || bucket.AccessKeyID == "" || bucket.SecretAccessKey == "":
		return Bucket{}, observed.Absent, nil
	case !validBucketName(bucket.Name):
		return Bucket{}, observed.Unreadable, ErrInvalidBucketName
	case len(bucket.AccessKeyID) > maxKeyBytes || len(bucket.SecretAccessKey) > maxKeyBytes:
		return Bucket{}, observed.Unreadable, fmt.Errorf("a key is longer than %d bytes", maxKeyBytes)
	}
	return bucket, observed.Present, nil
}

// validBucketName keeps the name safe to use in an archive path. A Project's members can write the ConfigMap.
func validBucketName(name string) bool {
	_, notAnAddress := netip.ParseAddr(name)
	return bucketName.MatchString(name) && len(validation.IsDNS1123Subdomain(name)) == 0 && notAnAddress != nil
}
