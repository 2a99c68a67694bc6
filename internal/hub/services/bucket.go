package services

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
)

// The hub does not watch a bucket claim's Secret. It reads the Secret again at these
// intervals: the short one while it is missing, the long one to find a rotated key.
const (
	missingBucketInterval = 15 * time.Second
	bucketInterval        = 10 * time.Minute
)

const bucketWorkers = 2

// bucket is the Project's bucket for a service's backups. Its other fields are set only if it is Present.
type bucket struct {
	presence observed.Presence
	name     string
	claim    types.UID
	keys     *remote.BackupKeys
}

// bucketRead caches a placement's last successful read of its bucket, which takes three requests. It is immutable.
type bucketRead struct {
	bucket    kubedc.Bucket
	claimName string
	claimUID  types.UID
	// annotations are the service's. A user asks for a new read by changing any of them.
	annotations map[string]string
}

// readBucket returns no error, because a service runs without its bucket. Its status says what is missing.
func (s *scope) readBucket(ctx context.Context, claimName string) bucket {
	// A claim that is absent or unreadable is not Bound.
	claim, _ := s.Management.BucketClaim(s.Namespace, claimName)
	read := s.lastBucketRead(s.key)
	if read == nil || !claim.Bound || claim.UID != read.claimUID || !maps.Equal(read.annotations, s.Service.Annotations) {
		current, presence, err := s.Management.ReadBucket(ctx, s.Namespace, claimName)
		if err != nil {
			klog.V(2).InfoS("Cannot read the bucket claim", "project", s.Namespace, "err", err)
		}
		if presence != observed.Present {
			s.buckets.Delete(s.key)
			s.requeueIn(missingBucketInterval)
			return bucket{presence: presence}
		}
		read = &bucketRead{bucket: current, claimName: claimName, claimUID: claim.UID, annotations: maps.Clone(s.Service.Annotations)}
		s.buckets.Store(s.key, read)
		// The first check comes at a random time. Otherwise all buckets would be checked at once after a failover.
		// It must not come before the cache has a new placement's disposition, or the checks would end.
		s.bucketChecks.AddAfter(cache.NewObjectName(s.Namespace, claimName), wait.Jitter(bucketInterval/2, 1))
	}
	return bucket{observed.Present, read.bucket.Name, read.claimUID, keysOf(read.bucket)}
}

// archiveKeys returns the keys of one of the Project's bucket claims, or nil unless they can be read and its bucket is the archive's.
func (s *scope) archiveKeys(ctx context.Context, claimName, archivePath string) *remote.BackupKeys {
	// An error leaves the bucket Unreadable.
	current, presence, _ := s.Management.ReadBucket(ctx, s.Namespace, claimName)
	if held, _ := deployment.SplitArchivePath(archivePath); presence != observed.Present || current.Name != held {
		return nil
	}
	return keysOf(current)
}

func keysOf(b kubedc.Bucket) *remote.BackupKeys {
	return &remote.BackupKeys{AccessKeyID: b.AccessKeyID, SecretAccessKey: b.SecretAccessKey}
}

// checkBucket reads a claim's bucket once, and enqueues each placement that has last read something else.
func (r *reconciler) checkBucket(ctx context.Context, claim cache.ObjectName) (time.Duration, error) {
	reads := map[key]*bucketRead{}
	for _, d := range r.Cache.Dispositions.By(controller.ByProject, claim.Namespace) {
		if read := r.lastBucketRead(keyOfPlacement(d)); read != nil && read.claimName == claim.Name {
			reads[keyOfPlacement(d)] = read
		}
	}
	if len(reads) == 0 {
		return 0, nil
	}
	// An error counts as a change. The reconcile then reads again, and logs it.
	current, presence, _ := r.Management.ReadBucket(ctx, claim.Namespace, claim.Name)
	for k, read := range reads {
		if presence != observed.Present || current != read.bucket {
			r.buckets.CompareAndDelete(k, read)
			r.loop.Add(k)
		}
	}
	return bucketInterval, nil
}

func (r *reconciler) lastBucketRead(k key) *bucketRead {
	stored, _ := r.buckets.Load(k)
	read, _ := stored.(*bucketRead)
	return read
}
