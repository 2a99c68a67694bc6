package deployment

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestAStandbyIsRequiredOnceThereIsOneToSpare(t *testing.T) {
	type topology = v1alpha1.PlanTopology
	for _, c := range []struct {
		topology  topology
		instances int32
		want      protocol.Replication
	}{
		{topology{}, 2, protocol.Replication{}},
		{topology{HA: true}, 2, protocol.Replication{SynchronousStandbys: 1}},
		{topology{HA: true}, 3, protocol.Replication{SynchronousStandbys: 1, Required: true}},
		{topology{HA: true, Durability: v1alpha1.DurabilityRequired}, 2, protocol.Replication{SynchronousStandbys: 1, Required: true}},
		{topology{HA: true, Durability: v1alpha1.DurabilityPreferred}, 3, protocol.Replication{SynchronousStandbys: 1}},
		{topology{SynchronousStandbys: 2}, 2, protocol.Replication{SynchronousStandbys: 1}},
		{topology{SynchronousStandbys: 2, Durability: v1alpha1.DurabilityRequired}, 1, protocol.Replication{}},
	} {
		var spec Spec
		spec.Catalog.Plan.Topology, spec.Configuration.Size.Instances = c.topology, c.instances
		if got := Replication(spec); got != c.want {
			t.Errorf("%+v with %d instances: got %+v, want %+v", c.topology, c.instances, got, c.want)
		}
	}
}

func TestAFillingVolumeGrowsByHalfUpToItsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		engine      protocol.Engine
		limit, want string
	}{
		"room left":             {protocol.Engine{UsedPercent: 74, StorageBytes: 10 << 30}, "100Gi", "<nil>"},
		"filling":               {protocol.Engine{UsedPercent: 75, StorageBytes: 10 << 30}, "100Gi", "15Gi"},
		"full and down":         {protocol.Engine{Ready: protocol.Failed(protocol.ReasonDiskFull), StorageBytes: 10 << 30}, "100Gi", "15Gi"},
		"near the limit":        {protocol.Engine{UsedPercent: 80, StorageBytes: 10 << 30}, "12Gi", "12Gi"},
		"at the limit":          {protocol.Engine{UsedPercent: 80, StorageBytes: 10 << 30}, "10Gi", "<nil>"},
		"still growing":         {protocol.Engine{UsedPercent: 80, StorageBytes: 7 << 30}, "100Gi", "<nil>"},
		"larger than was asked": {protocol.Engine{UsedPercent: 80, StorageBytes: 15 << 30}, "100Gi", "23Gi"},
	} {
		current, service := firstRevision(t)
		service.Spec.Storage = &v1alpha1.Storage{AutoGrow: &v1alpha1.AutoGrow{MaxSize: resource.MustParse(c.limit)}}
		if got := Growth(current, service.Spec, &c.engine).String(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheArchiveBreaksWhenBackupsStopOrTheBucketIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		backup  string
		storage Storage
		breaks  bool
	}{
		"another retention":       {`{"retentionDays":9}`, Storage{Bucket: "bucket", Claim: "claim"}, false},
		"an unread claim":         {`{}`, Storage{}, false},
		"backups turned off":      {`{"enabled":false}`, Storage{}, true},
		"another bucket":          {`{}`, Storage{Bucket: "other", Claim: "claim"}, true},
		"a new claim of one name": {`{}`, Storage{Bucket: "bucket", Claim: "new"}, true},
	} {
		current, service := firstRevision(t)
		current.BucketClaimUID, service.Spec.Parameters = "claim", apitest.JSON(`{"database":"orders","owner":"app","backup":`+c.backup+`}`)
		if next, refused := Revise(current, service.Spec, current.Catalog, c.storage, monday); refused != nil || (next.ArchiveBreak != nil) != c.breaks {
			t.Errorf("%s: got the break %v, %v", name, next.ArchiveBreak, refused)
		}
	}
}

func TestAnAdoptedImageThatDoesNotRunLeavesAWayBack(t *testing.T) {
	before, service := firstRevision(t)
	adopt := func(current Spec, image string) Spec {
		pinned := *current.Catalog.DeepCopy()
		pinned.Plan.AllowedImages = []string{image}
		next, _ := Revise(current, service.Spec, pinned, Storage{}, monday)
		// The runner is ready with the first revision, and has applied no other.
		next.LastReadyImage = WayBack(current, next, protocol.InstanceStatus{AppliedRevision: 1, Engine: &protocol.Engine{Ready: protocol.Passed()}})
		return next
	}
	const missing, mended = "example.com/postgresql:17.98", "example.com/postgresql:17.99"
	stuck := adopt(before, missing)
	if again := adopt(stuck, mended); stuck.LastReadyImage != before.Configuration.Image || again.LastReadyImage != before.Configuration.Image {
		t.Fatalf("the way back is %q, and then %q", stuck.LastReadyImage, again.LastReadyImage)
	}
	stuck.Configuration.Image = stuck.LastReadyImage
	for offered, want := range map[string]string{missing: before.Configuration.Image, mended: mended} {
		if got := adopt(stuck, offered).Configuration.Image; got != want {
			t.Errorf("back on its image, and with %s in the plan: got %s", offered, got)
		}
	}
}
