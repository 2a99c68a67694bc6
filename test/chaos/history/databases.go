package history

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// database is what has been seen inside the namespace of one instance.
type database struct {
	// engine is the last one, even if it is gone.
	engine *engine
	// replaceable holds the engines for which the hub has signed a replacement.
	replaceable sets.Set[types.UID]
	backups     sets.Set[string]
	// passwords are keyed by their Secret's name.
	passwords map[string]string
	effects   map[*effect]int
}

func (h *History) databaseOf(instance types.UID) *database {
	if h.databases[instance] == nil {
		h.databases[instance] = &database{replaceable: sets.New[types.UID](), backups: sets.New[string](), passwords: map[string]string{}, effects: map[*effect]int{}}
	}
	return h.databases[instance]
}

// engine is what the rules need of a CloudNativePG Cluster.
type engine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ImageName string
		Bootstrap struct{ Recovery *struct{} }
	}
	Status struct{ TargetPrimaryTimestamp string }
}

var imageMajor = regexp.MustCompile(`:\d+`)

func (e *engine) major() string       { return imageMajor.FindString(e.Spec.ImageName) }
func (e *engine) restartedAt() string { return e.Annotations["kubectl.kubernetes.io/restartedAt"] }

// promotedByRunner is false if the operator has chosen the primary, as it does during a restart.
func (e *engine) promotedByRunner() bool {
	return slices.ContainsFunc(e.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == family.FieldManager && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte("f:targetPrimaryTimestamp"))
	})
}

// EngineIs takes a change to a CloudNativePG Cluster, in order with Instructed and NamespaceIs.
func (h *History) EngineIs(cluster types.UID, stored []byte, deleted bool) error {
	after := &engine{}
	if err := json.Unmarshal(stored, after); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	instance := types.UID(after.Labels[protocol.InstanceLabel])
	db := h.databaseOf(instance)
	before := db.engine
	db.engine = after
	switch {
	case deleted:
		namespace := h.instances[instance]
		if namespace != nil && namespace.state == Running && !db.replaceable.Has(after.UID) &&
			!h.consents[EngineDeletion].Has(after.UID) && !h.consents[ClusterDeletion].Has(cluster) {
			h.violate(DestructionIsSigned, "the engine of instance %s was deleted", instance)
		}
	case before != nil && before.UID == after.UID:
		h.engineChanged(instance, before, after)
	case after.Spec.Bootstrap.Recovery != nil:
		if before != nil {
			h.happened(instance, replacement)
		}
	case before != nil:
		h.violate(NothingIsRemade, "instance %s got a second engine, which starts empty", instance)
	default:
		h.atAudit(func() { h.requireNoRestore(instance) })
	}
	return nil
}

func (h *History) engineChanged(instance types.UID, before, after *engine) {
	if after.restartedAt() != before.restartedAt() {
		h.happened(instance, restart)
	}
	if after.Status.TargetPrimaryTimestamp != before.Status.TargetPrimaryTimestamp && after.promotedByRunner() {
		h.happened(instance, promotion)
	}
	// A failed upgrade goes back to the earlier image.
	if after.major() > before.major() {
		h.happened(instance, conversion)
	}
}

func (h *History) requireNoRestore(instance types.UID) {
	for _, target := range h.targets {
		if target == instance {
			h.violate(NothingIsRemade, "instance %s was to be restored, and starts empty", instance)
		}
	}
}

// BackupBegan takes a new CloudNativePG Backup. The runner names one after the operation that asks for it.
func (h *History) BackupBegan(stored []byte) error {
	var backup metav1.PartialObjectMetadata
	if err := json.Unmarshal(stored, &backup); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if instance := types.UID(backup.Labels[protocol.InstanceLabel]); instance != "" {
		db := h.databaseOf(instance)
		if db.backups.Has(backup.Name) {
			h.violate(OperationsRunOnce, "instance %s has taken the backup %s twice", instance, backup.Name)
		}
		db.backups.Insert(backup.Name)
	}
	return nil
}

// PasswordIs takes a write to the Secret of one of an instance's roles.
func (h *History) PasswordIs(instance types.UID, secret, password string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	db := h.databaseOf(instance)
	if before, known := db.passwords[secret]; known && before != password {
		h.happened(instance, rotation)
	}
	db.passwords[secret] = password
}
