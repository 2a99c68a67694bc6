package kubedc

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/hub/controller/observed"
)

var bucketClaims = resource{
	GroupResource: schema.GroupResource{Group: "objectbucket.io", Resource: "objectbucketclaims"},
	versions:      []string{"v1alpha1"},
}

// ErrInvalidBucketName is returned for a claim whose BUCKET_NAME no S3 bucket could have.
var ErrInvalidBucketName = errors.New("BUCKET_NAME is not a valid S3 bucket name")

// maxKeyBytes is far above any store's keys. A Project can write them, and the hub holds a copy per service.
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

// BucketClaim returns a cached claim, Bound or not.
func (m *Management) BucketClaim(namespace, claim string) (BucketClaim, observed.Presence) {
	seen := m.bucketClaims.cached(namespace, claim)
	return seen.Value, seen.Presence
}

// ReadBucket reads an ObjectBucketClaim. It is Absent unless the claim is Bound
// and its ConfigMap and Secret are filled in. An invalid name is Unreadable,
// with ErrInvalidBucketName.
func (m *Management) ReadBucket(ctx context.Context, namespace, claim string) (Bucket, observed.Presence, error) {
	failed := func(err error) (Bucket, observed.Presence, error) {
		if isAbsent(err, claim) {
			return Bucket{}, observed.Absent, nil
		}
		return Bucket{}, observed.Unreadable, fmt.Errorf("bucket claim %s/%s: %w", namespace, claim, err)
	}
	seen, err := m.bucketClaims.read(ctx, namespace, claim)
	if err != nil {
		return failed(err)
	}
	if !seen.Value.Bound {
		return Bucket{}, observed.Absent, nil
	}
	settings, err := m.kube.CoreV1().ConfigMaps(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return failed(err)
	}
	key, err := m.kube.CoreV1().Secrets(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return failed(err)
	}

	bucket := Bucket{
		Name:            settings.Data["BUCKET_NAME"],
		AccessKeyID:     string(key.Data["AWS_ACCESS_KEY_ID"]),
		SecretAccessKey: string(key.Data["AWS_SECRET_ACCESS_KEY"]),
	}
	if bucket.Name == "" || bucket.AccessKeyID == "" || bucket.SecretAccessKey == "" {
		return Bucket{}, observed.Absent, nil
	}
	if !validBucketName(bucket.Name) {
		return failed(ErrInvalidBucketName)
	}
	if len(bucket.AccessKeyID) > maxKeyBytes || len(bucket.SecretAccessKey) > maxKeyBytes {
		return failed(fmt.Errorf("a key is longer than %d bytes", maxKeyBytes))
	}
	return bucket, observed.Present, nil
}

// validBucketName guards the archive path: a Project's members can write the ConfigMap.
func validBucketName(name string) bool {
	_, notAnAddress := netip.ParseAddr(name)
	return bucketName.MatchString(name) && len(validation.IsDNS1123Subdomain(name)) == 0 && notAnAddress != nil
}
