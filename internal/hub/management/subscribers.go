package management

import (
	"sync"
)

// subscribers are functions to call with the namespace of a change. They must not block.
type subscribers struct {
	functions sync.Map
}

func (s *subscribers) add(changed func(namespace string)) (cancel func()) {
	s.functions.Store(&changed, changed)
	return func() { s.functions.Delete(&changed) }
}

func (s *subscribers) notify(namespace string) {
	for _, changed := range s.functions.Range {
		changed.(func(string))(namespace)
	}
}
