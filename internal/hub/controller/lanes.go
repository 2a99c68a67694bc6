package controller

import "k8s.io/apimachinery/pkg/util/sets"

// lanes is a workqueue.Queue that serves urgent keys and all others by turns.
// So a key that someone waits for passes a sweep of thousands, and no flood of
// urgent keys can stop the sweep.
type lanes[K comparable] struct {
	isUrgent        func(K) bool
	urgent, routine turns[K]
	// inUrgent spares a key that is added many times the search of a long line.
	inUrgent sets.Set[K]
	// servedUrgent tells which lane had the last turn.
	servedUrgent bool
}

func newLanes[K comparable](isUrgent func(K) bool) *lanes[K] {
	return &lanes[K]{isUrgent: isUrgent, inUrgent: sets.New[K]()}
}

func (l *lanes[K]) Len() int { return l.urgent.Len() + l.routine.Len() }

func (l *lanes[K]) Push(key K) {
	if l.isUrgent(key) {
		l.pushUrgent(key)
	} else {
		l.routine.Push(key)
	}
}

// Touch is called for a key that is added while it waits.
func (l *lanes[K]) Touch(key K) {
	if !l.inUrgent.Has(key) && l.isUrgent(key) && l.routine.Remove(key) {
		l.pushUrgent(key)
	}
}

func (l *lanes[K]) pushUrgent(key K) {
	l.urgent.Push(key)
	l.inUrgent.Insert(key)
}

func (l *lanes[K]) Pop() K {
	l.servedUrgent = l.routine.Len() == 0 || l.urgent.Len() > 0 && !l.servedUrgent
	if !l.servedUrgent {
		return l.routine.Pop()
	}
	key := l.urgent.Pop()
	l.inUrgent.Delete(key)
	return key
}
