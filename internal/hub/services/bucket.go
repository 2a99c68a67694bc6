package services

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/kubedc"
)

// A claim's Secret is not watched, so it is read again: soon while it is missing, and slowly for a rotated key.
const (
	missingBucketInterval = 15 * time.Second
	bucketInterval        = 10 * time.Minute
)

const bucketWorkers = 2

// bucketRead is a placement's last successful read of its bucket, which takes three requests. It is never changed.
type bucketRead struct {
	bucket    kubedc.Bucket
	claimName string
	claimUID  types.UID
	// annotations are the service's. Changing any is how a user asks for a new read.
	annotations map[string]string
}

// readBucket returns the bucket's name, or nothing. A service runs without its bucket, and its status says so.
func (s *pass) readBucket(ctx context.Context, claimName string) string {
	// A claim that is absent or unreadable is not Bound.
	claim, _ := s.Management.BucketClaim(s.Namespace, claimName)
	read := s.lastBucketRead(s.key)
	if read == nil || !claim.Bound || claim.UID != read.claimUID || !maps.Equal(read.annotations, s.Service.Annotations) {
		bucket, presence, err := s.Management.ReadBucket(ctx, s.Namespace, claimName)
		if err != nil {
			klog.V(2).InfoS("Cannot read the bucket claim", "project", s.Namespace, "err", err)
		}
		if presence != observed.Present {
			s.buckets.Delete(s.key)
			s.BucketClaim, s.keys = presence, nil
			s.revisitIn(missingBucketInterval)
			return ""
		}
		read = &bucketRead{bucket: bucket, claimName: claimName, claimUID: claim.UID, annotations: maps.Clone(s.Service.Annotations)}
		s.buckets.Store(s.key, read)
		// At random, or all that one failover has read would come due together.
		s.bucketChecks.AddAfter(s.key, rand.N(bucketInterval))
	}
	s.BucketClaim, s.keys = observed.Present, &remote.BackupKeys{AccessKeyID: read.bucket.AccessKeyID, SecretAccessKey: read.bucket.SecretAccessKey}
	return read.bucket.Name
}

// checkBucket wakes a placement whose bucket is no longer as it was read.
func (p *placer) checkBucket(ctx context.Context, k key) (time.Duration, error) {
	read := p.lastBucketRead(k)
	if read == nil {
		return 0, nil
	}
	// After an error the pass reads again, and reports it.
	if bucket, presence, _ := p.Management.ReadBucket(ctx, k.Namespace, read.claimName); presence != observed.Present || bucket != read.bucket {
		p.buckets.CompareAndDelete(k, read)
		p.loop.Add(k)
	}
	return bucketInterval, nil
}

func (p *placer) lastBucketRead(k key) *bucketRead {
	stored, _ := p.buckets.Load(k)
	read, _ := stored.(*bucketRead)
	return read
}
