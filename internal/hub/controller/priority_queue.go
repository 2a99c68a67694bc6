package controller

import "k8s.io/apimachinery/pkg/util/sets"

// priorityQueue is a workqueue.Queue that alternates between urgent and routine keys. A user's request
// does not wait for a resync of thousands of keys, and urgent keys cannot starve that resync.
type priorityQueue[K comparable] struct {
	isUrgent        func(K) bool
	urgent, routine roundRobinQueue[K]
	// inUrgent lets Touch skip the search of the routine queue for a key that is already urgent.
	inUrgent sets.Set[K]
	// servedUrgent is true if the last Pop returned an urgent key.
	servedUrgent bool
}

func newPriorityQueue[K comparable](isUrgent func(K) bool) *priorityQueue[K] {
	return &priorityQueue[K]{isUrgent: isUrgent, inUrgent: sets.New[K]()}
}

func (q *priorityQueue[K]) Len() int { return q.urgent.Len() + q.routine.Len() }

func (q *priorityQueue[K]) Push(key K) {
	if q.isUrgent(key) {
		q.pushUrgent(key)
	} else {
		q.routine.Push(key)
	}
}

// Touch promotes a queued key that has become urgent. The work queue calls it when the key is added again.
func (q *priorityQueue[K]) Touch(key K) {
	if !q.inUrgent.Has(key) && q.isUrgent(key) && q.routine.Remove(key) {
		q.pushUrgent(key)
	}
}

func (q *priorityQueue[K]) pushUrgent(key K) {
	q.urgent.Push(key)
	q.inUrgent.Insert(key)
}

func (q *priorityQueue[K]) Pop() K {
	q.servedUrgent = q.routine.Len() == 0 || q.urgent.Len() > 0 && !q.servedUrgent
	if !q.servedUrgent {
		return q.routine.Pop()
	}
	key := q.urgent.Pop()
	q.inUrgent.Delete(key)
	return key
}
