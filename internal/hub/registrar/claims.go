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

// settle leaves the plane with just the claims that its stored record has.
func (c *claims) settle(plane string, stored lifecycle.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, uid := range c.held[plane] {
		delete(c.holders, uid)
	}
	delete(c.held, plane)
	if stored.Binding != nil && !stored.Ended() {
		c.add(plane, []types.UID{stored.Binding.ControlPlane.UID, stored.Binding.KubeSystemUID})
	}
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
