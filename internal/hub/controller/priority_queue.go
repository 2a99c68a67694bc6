package controller

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// priorityQueue is a workqueue.Queue that alternates between urgent and routine keys. A user's request
// does not wait for a resync of thousands of keys, and urgent keys cannot starve that resync.
//
// It also limits the routine keys that are being reconciled, since an urgent reconcile has to share the cores with them.
type priorityQueue[K comparable] struct {
	isUrgent     func(K) bool
	routineLimit int

	// mu is needed because release and depth are called without the work queue's lock.
	mu              sync.Mutex
	urgent, routine roundRobinQueue[K]
	// inUrgent lets Touch skip the search of the routine queue for a key that is already urgent.
	inUrgent sets.Set[K]
	// runningRoutine holds the routine keys from Pop until release.
	runningRoutine sets.Set[K]
	// servedUrgent is true if the last Pop returned an urgent key.
	servedUrgent bool
}

func newPriorityQueue[K comparable](isUrgent func(K) bool, routineLimit int) *priorityQueue[K] {
	return &priorityQueue[K]{isUrgent: isUrgent, routineLimit: routineLimit, inUrgent: sets.New[K](), runningRoutine: sets.New[K]()}
}

// Len counts the keys that may start now. The work queue calls Pop only if there is one.
func (q *priorityQueue[K]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.urgent.Len() + q.startableRoutine()
}

func (q *priorityQueue[K]) startableRoutine() int {
	return min(q.routine.Len(), q.routineLimit-q.runningRoutine.Len())
}

// depth counts all the keys that wait.
func (q *priorityQueue[K]) depth() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.urgent.Len() + q.routine.Len()
}

func (q *priorityQueue[K]) Push(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isUrgent(key) {
		q.pushUrgent(key)
	} else {
		q.routine.Push(key)
	}
}

// Touch promotes a queued key that has become urgent. The work queue calls it when the key is added again.
func (q *priorityQueue[K]) Touch(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.inUrgent.Has(key) && q.isUrgent(key) && q.routine.Remove(key) {
		q.pushUrgent(key)
	}
}

func (q *priorityQueue[K]) pushUrgent(key K) {
	q.urgent.Push(key)
	q.inUrgent.Insert(key)
}

func (q *priorityQueue[K]) Pop() K {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.servedUrgent = q.startableRoutine() == 0 || q.urgent.Len() > 0 && !q.servedUrgent
	if !q.servedUrgent {
		key := q.routine.Pop()
		q.runningRoutine.Insert(key)
		return key
	}
	key := q.urgent.Pop()
	q.inUrgent.Delete(key)
	return key
}

// release ends a key's reconcile. It wakes no worker, because the caller asks for the next key itself.
func (q *priorityQueue[K]) release(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.runningRoutine.Delete(key)
}
