package controller

import "slices"

// ProjectKey is a key whose work belongs to one Project. A Loop serves Projects round-robin, so that one
// Project's backlog does not delay the others.
type ProjectKey interface {
	Project() string
}

// roundRobinQueue keeps a FIFO queue per Project. Keys that belong to no Project share one.
type roundRobinQueue[K comparable] struct {
	byProject map[string][]K
	// order lists the Projects that have queued keys, starting with the next to be served.
	order  []string
	length int
}

func projectOf(key any) string {
	if owned, ok := key.(ProjectKey); ok {
		return owned.Project()
	}
	return ""
}

func (q *roundRobinQueue[K]) Len() int { return q.length }

func (q *roundRobinQueue[K]) Push(key K) {
	project := projectOf(key)
	if q.byProject == nil {
		q.byProject = map[string][]K{}
	}
	if len(q.byProject[project]) == 0 {
		q.order = append(q.order, project)
	}
	q.byProject[project] = append(q.byProject[project], key)
	q.length++
}

func (q *roundRobinQueue[K]) Pop() K {
	project := q.order[0]
	keys := q.byProject[project]
	q.order = q.order[1:]
	q.length--
	if len(keys) == 1 {
		delete(q.byProject, project)
	} else {
		q.byProject[project], q.order = keys[1:], append(q.order, project)
	}
	return keys[0]
}

// Remove reports whether the key was in the queue.
func (q *roundRobinQueue[K]) Remove(key K) bool {
	project := projectOf(key)
	keys := q.byProject[project]
	i := slices.Index(keys, key)
	if i < 0 {
		return false
	}
	q.length--
	if len(keys) == 1 {
		delete(q.byProject, project)
		q.order = slices.DeleteFunc(q.order, func(p string) bool { return p == project })
	} else {
		q.byProject[project] = slices.Delete(keys, i, i+1)
	}
	return true
}
