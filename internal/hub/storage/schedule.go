package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// snapshotName is a time layout. Names sort as their times do.
	snapshotName = "servicehub-20060102T150405Z.db"
	// keptPrefix takes a snapshot out of the schedule.
	keptPrefix      = "before-loss-"
	snapshotTimeout = 10 * time.Minute
	slowestCheck    = 30 * time.Second
)

// Schedule keeps recent snapshots in a folder. The folder is its only state, so
// restarts do not shift it and replicas may share the folder.
type Schedule struct {
	Dir      string
	Interval time.Duration
	Keep     int
}

// Run takes each snapshot that is due, until ctx ends.
func (s Schedule) Run(ctx context.Context, source clientv3.Maintenance) {
	s.repeat(ctx, func(ctx context.Context) { s.check(ctx, source) })
}

// Report returns the state of the folder.
func (s Schedule) Report(now time.Time) Report {
	// An unreadable folder is reported as having no snapshot, and check logs the cause.
	newest, _ := s.newest(now)
	return Report{Interval: s.Interval, Newest: newest}
}

func (s Schedule) repeat(ctx context.Context, f func(context.Context)) {
	wait.JitterUntilWithContext(ctx, f, min(s.Interval/10, slowestCheck), 1, true)
}

func (s Schedule) check(ctx context.Context, source clientv3.Maintenance) {
	if err := s.takeIfDue(ctx, source, time.Now()); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot take a snapshot", "dir", s.Dir)
	}
}

// newest returns when the newest snapshot was taken, or the zero time if there is none.
func (s Schedule) newest(now time.Time) (time.Time, error) {
	taken, err := s.list(now)
	if len(taken) == 0 {
		return time.Time{}, err
	}
	return taken[len(taken)-1], nil
}

func (s Schedule) takeIfDue(ctx context.Context, source clientv3.Maintenance, now time.Time) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	if newest, err := s.newest(now); err != nil || now.Sub(newest) < s.Interval {
		return err
	}
	// Clean up first, because partial snapshots left by a crash, or more than Keep, may be what fills the disk.
	if err := errors.Join(s.removeAbandoned(now), s.prune(now)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	if err := SaveSnapshot(ctx, source, s.file(now)); err != nil {
		return err
	}
	klog.InfoS("Took a snapshot", "file", s.file(now))
	return s.prune(now)
}

func (s Schedule) file(taken time.Time) string {
	return filepath.Join(s.Dir, taken.UTC().Format(snapshotName))
}

// list returns the snapshots' times, oldest first. It leaves out those dated
// well ahead of now: one from a wrong clock must not hold up the schedule.
func (s Schedule) list(now time.Time) ([]time.Time, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return nil, err
	}
	var taken []time.Time
	for _, entry := range entries {
		if at, err := time.Parse(snapshotName, entry.Name()); err == nil && at.Before(now.Add(time.Minute)) {
			taken = append(taken, at)
		}
	}
	return taken, nil
}

func (s Schedule) prune(now time.Time) error {
	taken, err := s.list(now)
	for i, old := range taken[:max(len(taken)-s.Keep, 0)] {
		file := s.file(old)
		if !precedesLoss(file, s.file(taken[i+1])) {
			err = errors.Join(err, ignoreRemoved(os.Remove(file)))
			continue
		}
		kept := filepath.Join(s.Dir, keptPrefix+filepath.Base(file))
		klog.InfoS("Kept a snapshot for good, because etcd lost its data after it", "file", kept)
		err = errors.Join(err, ignoreRemoved(os.Rename(file, kept)))
	}
	return err
}

// precedesLoss reports whether the next snapshot is of an etcd that started anew. Otherwise the revision never falls, even in a restore.
func precedesLoss(file, next string) bool {
	before, err := snapshotRevision(file)
	after, nextErr := snapshotRevision(next)
	return err == nil && (nextErr != nil || after < before)
}

func (s Schedule) removeAbandoned(now time.Time) error {
	names, err := fs.Glob(os.DirFS(s.Dir), partialPattern)
	for _, name := range names {
		partial := filepath.Join(s.Dir, name)
		if info, statErr := os.Stat(partial); statErr == nil && now.Sub(info.ModTime()) > snapshotTimeout {
			err = errors.Join(err, ignoreRemoved(os.Remove(partial)))
		}
	}
	return err
}

// ignoreRemoved is for a file that another replica may have removed already.
func ignoreRemoved(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
