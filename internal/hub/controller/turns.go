package controller

import "slices"

// ProjectKey is a key whose work belongs to one Project. A Loop serves Projects
// in turn, so that one with a long queue does not keep the others waiting.
type ProjectKey interface {
	Project() string
}

// turns is a queue with a line per Project. All other keys share one line.
type turns[K comparable] struct {
	lines map[string][]K
	// order holds each Project that has a line, the next to be served first.
	order  []string
	length int
}

func projectOf(key any) string {
	if owned, ok := key.(ProjectKey); ok {
		return owned.Project()
	}
	return ""
}

func (t *turns[K]) Len() int { return t.length }

func (t *turns[K]) Push(key K) {
	project := projectOf(key)
	if t.lines == nil {
		t.lines = map[string][]K{}
	}
	if len(t.lines[project]) == 0 {
		t.order = append(t.order, project)
	}
	t.lines[project] = append(t.lines[project], key)
	t.length++
}

func (t *turns[K]) Pop() K {
	project := t.order[0]
	line := t.lines[project]
	t.order = t.order[1:]
	t.length--
	if len(line) == 1 {
		delete(t.lines, project)
	} else {
		t.lines[project], t.order = line[1:], append(t.order, project)
	}
	return line[0]
}

// Remove reports whether the key was in the queue.
func (t *turns[K]) Remove(key K) bool {
	project := projectOf(key)
	line := t.lines[project]
	i := slices.Index(line, key)
	if i < 0 {
		return false
	}
	t.length--
	if len(line) == 1 {
		delete(t.lines, project)
		t.order = slices.DeleteFunc(t.order, func(p string) bool { return p == project })
	} else {
		t.lines[project] = slices.Delete(line, i, i+1)
	}
	return true
}
