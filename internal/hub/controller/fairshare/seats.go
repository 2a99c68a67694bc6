package fairshare

import (
	"context"
	"sync"
	"time"
)

// seats is a semaphore for each Project, with a bounded queue. The name is that of API Priority and
// Fairness.
type seats struct {
	running, waiting int

	mu       sync.Mutex
	projects map[string]*projectSeats
}

type projectSeats struct {
	taken chan struct{}
	// requests counts those that run and those that wait.
	requests int
}

func newSeats(running, waiting int) *seats {
	return &seats{running: running, waiting: waiting, projects: map[string]*projectSeats{}}
}

// take returns the function that frees the seat, or nil if none could be had in time.
func (s *seats) take(ctx context.Context, project string, patience time.Duration) (free func()) {
	p := s.join(project)
	if p == nil {
		return nil
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case p.taken <- struct{}{}:
		return func() {
			<-p.taken
			s.leave(project, p)
		}
	case <-timeout.C:
	case <-ctx.Done():
	}
	s.leave(project, p)
	return nil
}

func (s *seats) join(project string) *projectSeats {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.projects[project]
	if p == nil {
		p = &projectSeats{taken: make(chan struct{}, s.running)}
		s.projects[project] = p
	}
	if p.requests == s.running+s.waiting {
		return nil
	}
	p.requests++
	return p
}

func (s *seats) leave(project string, p *projectSeats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.requests--; p.requests == 0 {
		delete(s.projects, project)
	}
}
