package postgresql

import (
	"slices"
	"sync"
	"time"
)

// PostgreSQL stops a recovery at the first commit after the target time, and fails if the archive has none.
// So an archive can be replayed to just before its last commit, however recently it was written to.

const (
	// maxUnarchived holds the commits of a few times the archive_timeout.
	maxUnarchived = 512
	// busyInterval paces the news of a database that is always writing. Each is a write in the cluster, and several on the hub.
	busyInterval = 15 * time.Second
	// commitLogLease outlasts the time between two observations of a healthy engine.
	commitLogLease = time.Hour
)

// microseconds is a time by the server's clock, or 0.
type microseconds int64

// progress is how far a primary has written and archived, or a standby has received.
type progress struct {
	clock        microseconds
	transactions int64
	received     int64
	// lastCommit is 0 without track_commit_timestamp, and from a restart until the next commit.
	lastCommit    microseconds
	archivedUntil microseconds
}

// commit is known to have been later than after, and no later than by.
type commit struct{ after, by microseconds }

// commitLog follows one engine's commits into its archive.
type commitLog struct {
	mu         sync.Mutex
	last       progress
	unarchived []commit
	// archived is before a commit that is in the archive, and announced is the value of it that add last returned.
	archived, announced  microseconds
	addedAt, announcedAt time.Time
}

// add takes a reading, and returns the latest second that the archive can be replayed to. That is zero until one is known.
func (l *commitLog) add(r *reading) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addedAt = r.at
	for _, s := range r.samples {
		if s.queried && !s.standby && s.progress.clock > l.last.clock {
			l.advance(s.progress)
		}
	}
	if l.archived > l.announced && (len(l.unarchived) == 0 || r.at.Sub(l.announcedAt) >= busyInterval) {
		l.announced, l.announcedAt = l.archived, r.at
	}
	if l.announced == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(l.announced)).Truncate(time.Second).UTC()
}

func (l *commitLog) advance(now progress) {
	switch {
	case len(l.unarchived) >= maxUnarchived:
	case now.lastCommit > l.last.lastCommit:
		l.unarchived = append(l.unarchived, commit{after: now.lastCommit - 1, by: now.lastCommit})
	case now.lastCommit == 0 && l.last.clock > 0 && now.transactions > l.last.transactions:
		// A commit takes its time a moment before others can see it.
		l.unarchived = append(l.unarchived, commit{after: l.last.clock - microseconds(time.Second.Microseconds()), by: now.clock})
	}
	l.last = now
	l.unarchived = slices.DeleteFunc(l.unarchived, func(c commit) bool {
		if c.by < now.archivedUntil {
			l.archived = max(l.archived, c.after)
		}
		return c.by < now.archivedUntil
	})
}

func (l *commitLog) abandoned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.addedAt.IsZero() && time.Since(l.addedAt) > commitLogLease
}
