package status

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The conditions in this file say what the service can withstand: the loss of a worker, more data, and a drain.

const notReported = "The runner does not report on this."

func (b *builder) replication(engine *protocol.Engine) {
	const name = v1alpha1.ConditionReplicationReady
	switch asked := deployment.Replication(b.Deployment.Spec); {
	case asked.SynchronousStandbys == 0:
		b.set(isFalse(name, v1alpha1.ReasonNotReplicated,
			"The service runs without a synchronous standby, as its plan says. If the primary's volume is lost, so are the newest writes."))
	case engine == nil:
		b.keep(name)
	case engine.Replication == nil:
		b.set(unknown(name, reasonNotObserved, notReported))
	case engine.Replication.Reason == protocol.ReasonNoSynchronousStandby:
		effect := "Writes wait for one. Once its pod is not ready they go on without it, and then no standby takes over if the primary is lost."
		if asked.Required {
			effect = "Writes wait until one does."
		}
		b.set(fails(name, b.advise(protocol.ReasonNoSynchronousStandby, advice{"No synchronous standby confirms the writes. " + effect, showPods})))
	default:
		b.set(b.check(name, *engine.Replication, "A synchronous standby confirms each commit."))
	}
}

// storage keeps the last usage while none can be measured, as when the engine is down.
func (b *builder) storage(engine *protocol.Engine) {
	const name = v1alpha1.ConditionStorageReady
	if engine != nil && engine.UsedPercent > 0 {
		// The sizes are whole Mi, so that they print with a unit.
		mebibytes := func(count int64) resource.Quantity { return *resource.NewQuantity(count<<20, resource.BinarySI) }
		capacity := engine.StorageBytes >> 20
		b.status.Usage = &v1alpha1.Usage{Storage: v1alpha1.StorageUsage{
			Used: mebibytes(capacity * int64(engine.UsedPercent) / 100), Capacity: mebibytes(capacity), Percent: engine.UsedPercent,
		}}
	}
	switch {
	case engine == nil:
		b.keep(name)
	case engine.Ready.Reason == protocol.ReasonDiskFull:
		b.set(isFalse(name, string(protocol.ReasonDiskFull), "A volume is full, and the engine has stopped. "+b.howToGrow()))
	case engine.UsedPercent == 0:
		b.set(unknown(name, reasonNotObserved, "No instance reports how full its volume is."))
	case engine.UsedPercent >= deployment.FullPercent:
		b.set(isFalse(name, string(protocol.ReasonDiskFull), fmt.Sprintf("A volume is %d%% full, and writes may fail. %s", engine.UsedPercent, b.howToGrow())))
	case engine.UsedPercent >= deployment.FillingPercent:
		b.set(isFalse(name, v1alpha1.ReasonDiskFilling, fmt.Sprintf("A volume is %d%% full. %s", engine.UsedPercent, b.howToGrow())))
	default:
		b.set(isTrue(name, reasonAvailable, fmt.Sprintf("Every volume is less than %d%% full.", deployment.FillingPercent)))
	}
}

func (b *builder) howToGrow() string {
	size, storage := b.Deployment.Spec.Configuration.Size, b.Service.Spec.Storage
	switch {
	case b.Instance.Status.Engine.StorageBytes < size.Storage.Value():
		return "It is growing to " + size.Storage.String() + "."
	case !b.CanExpand(size.StorageClass) && b.Discovery != nil:
		return "Its storage class cannot grow it, so move the data to a larger service with the operation RestoreToNew, and give its target a storage.size."
	case b.GrowthRefused != nil:
		return "It cannot grow by itself. " + b.GrowthRefused.Message
	case storage != nil && storage.AutoGrow != nil:
		return "It has reached spec.storage.autoGrow.maxSize. Raise that, or grow it with the operation ExpandStorage."
	default:
		return "Grow it with the operation ExpandStorage, or set spec.storage.autoGrow.maxSize."
	}
}

func (b *builder) drain(engine *protocol.Engine) {
	const name = v1alpha1.ConditionDrainable
	switch {
	case engine == nil:
		b.keep(name)
	case engine.Drain == nil:
		b.set(unknown(name, reasonNotObserved, notReported))
	case engine.Drain.Reason == protocol.ReasonStandbyDown:
		b.set(fails(name, b.advise(protocol.ReasonStandbyDown, advice{"A drain of a worker with a running instance waits until the others are ready.", showPods})))
	default:
		b.set(b.check(name, *engine.Drain, "A drain moves the service off its worker."))
	}
}
