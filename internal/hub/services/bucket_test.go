package services

import (
	"context"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// oneBucket is a management cluster with one claim.
type oneBucket struct {
	Management
	claim kubedc.BucketClaim
	key   string
}

func (m *oneBucket) BucketClaim(string, string) (kubedc.BucketClaim, observed.Presence) {
	return m.claim, observed.Present
}

func (m *oneBucket) ReadBucket(context.Context, string, string) (kubedc.Bucket, observed.Presence, error) {
	if !m.claim.Bound {
		return kubedc.Bucket{}, observed.Absent, nil
	}
	return kubedc.Bucket{Name: "bucket", SecretAccessKey: m.key}, observed.Present, nil
}

// withReadBucket returns a term that has read the key "old", which has since become "new".
func withReadBucket(t *testing.T) (*reconciler, *oneBucket) {
	cluster := &oneBucket{claim: kubedc.BucketClaim{Bound: true}, key: "old"}
	term := &reconciler{Config: Config{Management: cluster}}
	term.bucketChecks = controller.NewLoop("", term.checkBucket)
	emptyScope(term).readBucket(t.Context(), "claim")
	cluster.key = "new"
	return term, cluster
}

func emptyScope(term *reconciler) *scope {
	return &scope{reconciler: term, key: key{Namespace: "acme"}, State: placement.State{Service: &v1alpha1.ManagedService{}}}
}

func TestAReconcileReadsItsBucketAgainOnlyForAReason(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*scope, *oneBucket)
		key          string
		requeueAfter time.Duration
	}{
		"none":                      {func(*scope, *oneBucket) {}, "old", 0},
		"the service was annotated": {func(s *scope, _ *oneBucket) { s.Service.Annotations = map[string]string{"a": "b"} }, "new", 0},
		"it is another placement":   {func(s *scope, _ *oneBucket) { s.Namespace = "other" }, "new", 0},
		"it is another claim":       {func(_ *scope, m *oneBucket) { m.claim.UID = "new" }, "new", 0},
		"the claim is not Bound":    {func(_ *scope, m *oneBucket) { m.claim.Bound = false }, "", missingBucketInterval},
	} {
		term, cluster := withReadBucket(t)
		s := emptyScope(term)
		c.change(s, cluster)
		var key string
		if keys := s.readBucket(t.Context(), "claim").keys; keys != nil {
			key = keys.SecretAccessKey
		}
		if key != c.key || s.requeueAfter != c.requeueAfter {
			t.Errorf("%s: got the key %q and a requeue in %s, want %q and %s", name, key, s.requeueAfter, c.key, c.requeueAfter)
		}
	}
}

func TestTheSlowCheckBringsARotatedKeyToAReconcile(t *testing.T) {
	term, _ := withReadBucket(t)
	dispositions := cache.NewSharedIndexInformer(nil, &v1alpha1.ServiceDisposition{}, 0, cache.Indexers{})
	term.Cache = &controller.Cache{Dispositions: controller.NewObjects(dispositions, map[controller.Index]func(*v1alpha1.ServiceDisposition) string{
		controller.ByProject: func(d *v1alpha1.ServiceDisposition) string { return d.Spec.Project.Name },
	})}
	if err := dispositions.GetStore().Add(&v1alpha1.ServiceDisposition{Spec: v1alpha1.ServiceDispositionSpec{Project: v1alpha1.Incarnation{Name: "acme"}}}); err != nil {
		t.Fatal(err)
	}
	if again, err := term.checkBucket(t.Context(), cache.NewObjectName("acme", "unused")); again != 0 || err != nil {
		t.Errorf("a claim that no placement uses is checked again in %s, after %v", again, err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var got string
	term.loop = controller.NewLoop("", func(ctx context.Context, _ key) (time.Duration, error) {
		defer stop()
		got = emptyScope(term).readBucket(ctx, "claim").keys.SecretAccessKey
		return 0, nil
	})
	if again, err := term.checkBucket(ctx, cache.NewObjectName("acme", "claim")); again != bucketInterval || err != nil {
		t.Errorf("the next check is in %s, after %v", again, err)
	}
	if term.loop.Run(ctx, 1); got != "new" {
		t.Errorf("the next reconcile has the key %q", got)
	}
}
