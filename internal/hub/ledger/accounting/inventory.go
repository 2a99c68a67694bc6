package accounting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Inventory is what a plane has for services, before any reservation.
type Inventory struct {
	Workers []Workers `json:"workers,omitempty"`
	// StorageBudgets are bytes by class. With none, storage is unknown; with any, a missing class has none.
	StorageBudgets map[string]int64 `json:"storageBudgets,omitempty"`
	// UnverifiedCount counts the cluster's instances that have no disposition, and whose instructions the hub cannot verify.
	UnverifiedCount int32 `json:"unverifiedCount,omitempty"`
	// Unverified are the sizes that the first MaxUnverified of them claim. They take capacity as reservations do.
	Unverified []v1alpha1.ServiceSize `json:"unverified,omitempty"`
}

// MaxUnverified bounds what a tenant cluster can put into an inventory.
const MaxUnverified = 256

// Workers are usable workers that each have this much left beside the tenant's own pods.
type Workers struct {
	Count       int32 `json:"count"`
	CPUMillis   int64 `json:"cpuMillis"`
	MemoryBytes int64 `json:"memoryBytes"`
}

// amounts is a sum of resources. The API's bounds on sizes keep it within 64 bits.
type amounts struct {
	cpuMillis, memoryBytes int64
	storageBytes           map[string]int64
}

func sum(sizes []v1alpha1.ServiceSize) amounts {
	total := amounts{storageBytes: map[string]int64{}}
	for _, size := range sizes {
		count := int64(size.Instances)
		total.cpuMillis += count * size.CPU.MilliValue()
		total.memoryBytes += count * size.Memory.Value()
		if size.StorageClass != "" {
			total.storageBytes[size.StorageClass] += count * size.Storage.Value()
		}
	}
	return total
}

func (i Inventory) total() amounts {
	total := amounts{storageBytes: i.StorageBudgets}
	for _, workers := range i.Workers {
		total.cpuMillis += int64(workers.Count) * workers.CPUMillis
		// The runner is the tenant's, and may claim enough to overflow the sum.
		total.memoryBytes = min(total.memoryBytes+int64(workers.Count)*workers.MemoryBytes, 1<<60)
	}
	return total
}

// less subtracts b, and stops at zero: an inventory can shrink to less than is reserved.
func (a amounts) less(b amounts) amounts {
	left := amounts{
		cpuMillis:    max(a.cpuMillis-b.cpuMillis, 0),
		memoryBytes:  max(a.memoryBytes-b.memoryBytes, 0),
		storageBytes: map[string]int64{},
	}
	for class, bytes := range a.storageBytes {
		left.storageBytes[class] = max(bytes-b.storageBytes[class], 0)
	}
	return left
}

func (a amounts) resources() v1alpha1.Resources {
	resources := v1alpha1.Resources{CPU: *cores(a.cpuMillis), Memory: *bytesOf(a.memoryBytes)}
	for _, class := range slices.Sorted(maps.Keys(a.storageBytes)) {
		resources.Storage = append(resources.Storage, v1alpha1.StorageAmount{Class: class, Size: *bytesOf(a.storageBytes[class])})
	}
	return resources
}

func cores(millis int64) *resource.Quantity {
	return resource.NewMilliQuantity(millis, resource.DecimalSI)
}
func bytesOf(count int64) *resource.Quantity { return resource.NewQuantity(count, resource.BinarySI) }

// Capacity is nil for a plane without an inventory.
func (b Book) Capacity(plane string) *v1alpha1.Capacity {
	inventory, known := b.Inventories[plane]
	if !known {
		return nil
	}
	sizes := slices.Clone(inventory.Unverified)
	for _, r := range b.Reservations {
		if r.DataPlane == plane {
			sizes = append(sizes, r.Reserved)
		}
	}
	total, reserved := inventory.total(), sum(sizes)
	return &v1alpha1.Capacity{Total: total.resources(), Reserved: reserved.resources(), Free: total.less(reserved).resources()}
}

// shortage ends the sentence "Cluster x ..." with what stops a service from
// growing from current to wanted. It is empty if nothing does.
func (i Inventory) shortage(others []v1alpha1.ServiceSize, current, wanted v1alpha1.ServiceSize) string {
	const moreWorkers = "Add workers, free a retained service, or ask for less."
	free, needed := i.total().less(sum(others)), sum([]v1alpha1.ServiceSize{wanted})
	class := wanted.StorageClass
	switch {
	case len(i.StorageBudgets) == 0:
		return "has no storage budget, so its storage is unknown. An operator must set planeStorageBudget in the provider profile."
	case !coversStorage(current, wanted) && needed.storageBytes[class] > free.storageBytes[class]:
		return fmt.Sprintf("has %s free of its %s budget for storage class %s, and the service needs %s. Free a retained service, ask for less, or ask an operator for a larger budget.",
			bytesOf(free.storageBytes[class]), bytesOf(i.StorageBudgets[class]), class, bytesOf(needed.storageBytes[class]))
	case coversCompute(current, wanted):
		return ""
	case needed.cpuMillis > free.cpuMillis:
		return fmt.Sprintf("has %s CPU free, and the service needs %s. %s", cores(free.cpuMillis), cores(needed.cpuMillis), moreWorkers)
	case needed.memoryBytes > free.memoryBytes:
		return fmt.Sprintf("has %s of memory free, and the service needs %s. %s", bytesOf(free.memoryBytes), bytesOf(needed.memoryBytes), moreWorkers)
	case !i.fits(others, wanted):
		return fmt.Sprintf("does not have %d worker(s) with %s CPU and %s of memory free on each; every instance needs a worker of its own. %s",
			wanted.Instances, wanted.CPU.String(), wanted.Memory.String(), moreWorkers)
	default:
		return ""
	}
}

// worker is what is left on one worker.
type worker struct {
	cpuMillis, memoryBytes int64
}

func workerFor(size v1alpha1.ServiceSize) worker {
	return worker{cpuMillis: size.CPU.MilliValue(), memoryBytes: size.Memory.Value()}
}

func (w worker) holds(need worker) bool {
	return w.cpuMillis >= need.cpuMillis && w.memoryBytes >= need.memoryBytes
}

func largerFirst(a, b worker) int {
	return cmp.Or(cmp.Compare(b.cpuMillis, a.cpuMillis), cmp.Compare(b.memoryBytes, a.memoryBytes))
}

// fits says whether each instance of wanted finds a worker of its own. The hub
// does not know where the others run, so it spreads them over the emptiest
// workers, as the scheduler does by default.
func (i Inventory) fits(others []v1alpha1.ServiceSize, wanted v1alpha1.ServiceSize) bool {
	instances := wanted.Instances
	for _, size := range others {
		instances += size.Instances
	}
	var workers []worker
	for _, shape := range i.Workers {
		// More workers of one shape than there are instances cannot matter.
		workers = append(workers, slices.Repeat([]worker{{shape.CPUMillis, shape.MemoryBytes}}, int(min(shape.Count, instances)))...)
	}

	slices.SortFunc(others, func(a, b v1alpha1.ServiceSize) int {
		return cmp.Or(largerFirst(workerFor(a), workerFor(b)), cmp.Compare(b.Instances, a.Instances))
	})
	for _, size := range others {
		spread(workers, size)
	}
	return spread(workers, wanted)
}

// spread takes each instance out of a worker of its own, and reports whether all found one.
func spread(workers []worker, size v1alpha1.ServiceSize) bool {
	slices.SortFunc(workers, largerFirst)
	need, left := workerFor(size), size.Instances
	for i := 0; i < len(workers) && left > 0; i++ {
		if workers[i].holds(need) {
			workers[i].cpuMillis -= need.cpuMillis
			workers[i].memoryBytes -= need.memoryBytes
			left--
		}
	}
	return left == 0
}
