package registrar

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
)

// claims keeps two live planes from binding one cluster. A plane claims the UIDs
// of a control plane and of a kube-system namespace before it records them, so
// two workers cannot both find a cluster free.
type claims struct {
	mu      sync.Mutex
	holders map[types.UID]string
	held    map[string][]types.UID
}

// boundUIDs are the UIDs that a record must have claimed.
func boundUIDs(record lifecycle.Record) []types.UID {
	if record.Binding == nil || record.Ended() {
		return nil
	}
	return []types.UID{record.Binding.ControlPlane.UID, record.Binding.KubeSystemUID}
}

func (c *claims) heldByOther(plane string, uid types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holders[uid] != "" && c.holders[uid] != plane
}

// take claims the UIDs for the plane, and reports whether it could.
func (c *claims) take(plane string, uids ...types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(uids, func(uid types.UID) bool { return c.holders[uid] != "" && c.holders[uid] != plane }) {
		return false
	}
	c.add(plane, uids)
	return true
}

// sync replaces the plane's claims with those of its stored record.
func (c *claims) sync(plane string, stored lifecycle.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, uid := range c.held[plane] {
		delete(c.holders, uid)
	}
	delete(c.held, plane)
	c.add(plane, boundUIDs(stored))
}

func (c *claims) add(plane string, uids []types.UID) {
	if c.holders == nil {
		c.holders, c.held = map[types.UID]string{}, map[string][]types.UID{}
	}
	for _, uid := range uids {
		if uid != "" && c.holders[uid] == "" {
			c.holders[uid] = plane
			c.held[plane] = append(c.held[plane], uid)
		}
	}
}
