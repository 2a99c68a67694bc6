package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// counts says how often each thing happened.
type counts struct {
	mu     sync.Mutex
	byName map[string]int
}

func (c *counts) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil {
		c.byName = map[string]int{}
	}
	c.byName[name]++
}

func (c *counts) of(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byName[name]
}

func (c *counts) total() (total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, count := range c.byName {
		total += count
	}
	return total
}

func (c *counts) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		parts = append(parts, fmt.Sprint(name, " ", c.byName[name]))
	}
	return strings.Join(parts, ", ")
}
