package history

import (
	"maps"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Consent is something that may happen only because a user asked for it.
type Consent int

const (
	// Destruction is the deletion of a service under a policy that destroys it.
	Destruction Consent = iota
	// NamespaceDeletion is the tenant's own deletion of the namespace that was made for a service.
	NamespaceDeletion
	// Resolution is an operator's resolution of a service's disposition.
	Resolution
	// Adoption is the request for a service's instance, by a later service.
	Adoption
	// Replacement is a RestoreInPlace. It takes the engine's UID.
	Replacement
	// EngineDeletion is the tenant's own deletion of an engine. It takes the engine's UID.
	EngineDeletion
	// ClusterDeletion takes a KdcCluster's UID; the others take a service's.
	ClusterDeletion
)

// Allow is called before the request is sent, since one that fails may still take effect.
func (h *History) Allow(consent Consent, uid types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.allow(consent, uid)
}

func (h *History) allow(consent Consent, uid types.UID) {
	if h.consents[consent] == nil {
		h.consents[consent] = sets.New[types.UID]()
	}
	h.consents[consent].Insert(uid)
}

// Acknowledged takes the hub's answer to a write.
func (h *History) Acknowledged(o metav1.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acknowledged++
	uid, name, version := o.GetUID(), o.GetName(), o.GetResourceVersion()
	h.atAudit(func() {
		if revision, err := strconv.ParseInt(version, 10, 64); err != nil || h.written[revision] != uid {
			h.violate(WritesLast, "etcd has no write of %s (%s) at revision %s", name, uid, version)
		}
	})
}

// Created is Acknowledged for an object that must stay until Deleting or DeletingProject.
func (h *History) Created(o metav1.Object) {
	h.Acknowledged(o)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept[o.GetUID()] = o.GetNamespace()
}

// Deleting is called before an object's deletion is sent.
func (h *History) Deleting(uid types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.kept, uid)
}

// DeletingProject is Deleting for all objects in a namespace.
func (h *History) DeletingProject(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.kept, func(_ types.UID, namespace string) bool { return namespace == name })
}

func (h *History) requireKept(deleted *object) {
	if _, kept := h.kept[deleted.UID]; kept {
		h.violate(WritesLast, "%s/%s (%s) was deleted unasked", deleted.Namespace, deleted.Name, deleted.UID)
	}
}
