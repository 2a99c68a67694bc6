package management

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
)

// BucketClaim returns a cached claim, Bound or not.
func (m *Client) BucketClaim(namespace, claim string) (kubedc.BucketClaim, observed.Presence) {
	seen := m.bucketClaims.cached(namespace, claim)
	return seen.Value, seen.Presence
}

// ReadBucket reads an ObjectBucketClaim. It is Absent unless the claim is Bound
// and its ConfigMap and Secret are filled in. An invalid name is Unreadable,
// with kubedc.ErrInvalidBucketName.
func (m *Client) ReadBucket(ctx context.Context, namespace, claim string) (kubedc.Bucket, observed.Presence, error) {
	failed := func(err error) (kubedc.Bucket, observed.Presence, error) {
		if isAbsent(err, claim) {
			return kubedc.Bucket{}, observed.Absent, nil
		}
		return kubedc.Bucket{}, observed.Unreadable, fmt.Errorf("bucket claim %s/%s: %w", namespace, claim, err)
	}
	seen, err := m.bucketClaims.read(ctx, namespace, claim)
	if err != nil {
		return failed(err)
	}
	if !seen.Value.Bound {
		return kubedc.Bucket{}, observed.Absent, nil
	}
	settings, err := m.kube.CoreV1().ConfigMaps(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return failed(err)
	}
	key, err := m.kube.CoreV1().Secrets(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return failed(err)
	}
	bucket, presence, err := kubedc.ParseBucket(settings, key)
	if err != nil {
		return failed(err)
	}
	return bucket, presence, nil
}
