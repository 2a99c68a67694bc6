package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// backupTimeout ends the wait for WAL that cannot be archived.
const backupTimeout = 2 * time.Minute

// BackupIDLayout is how Barman spells a backup's ID, which is the time that it began.
const BackupIDLayout = "20060102T150405"

// Archive is the folder of one server's base backups and WAL, in a bucket.
type Archive struct{ dir string }

// plainName may go into a path and a shell command as it is.
var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

// Bucket returns a bucket's folder.
func Bucket(name string) string { return filepath.Join("buckets", name) }

// NewArchive refuses names that no bucket or service has.
func NewArchive(bucket, server string) (*Archive, error) {
	if !plainName.MatchString(bucket) || !plainName.MatchString(server) {
		return nil, fmt.Errorf("the sandbox has no archive %q in a bucket %q", server, bucket)
	}
	return &Archive{filepath.Join(Bucket(bucket), server)}, nil
}

func (a *Archive) wal() string           { return filepath.Join(a.dir, "wals") }
func (a *Archive) base(id string) string { return filepath.Join(a.dir, "base", id) }

// majorFile holds the major version that the archive's backups count as.
func (a *Archive) majorFile() string { return filepath.Join(a.dir, "major") }

// Backup is a finished base backup, with the first and last WAL segments that it needs.
type Backup struct {
	ID               string
	Started, Stopped time.Time
	BeginWAL, EndWAL string
}

var segmentInLabel = regexp.MustCompile(`\(file ([0-9A-F]{24})\)`)

// ErrNotArchiving means that a backup should be tried again later.
var ErrNotArchiving = errors.New("the server is down, or does not archive to the backup's bucket yet")

// BackUp returns once the archive has a new base backup and its WAL. major is the version that the server stands in for.
func (s *Server) BackUp(ctx context.Context, to *Archive, major int) (b Backup, err error) {
	// A restart would fail the backup, and so waits for it.
	s.mu.Lock()
	defer s.mu.Unlock()
	if to == nil || s.process == nil || s.settings["archive_command"] != s.archiveCommand(to) {
		return b, ErrNotArchiving
	}
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	// IDs are whole seconds, and must differ.
	for b.ID == "" || s.host.exists(to.base(b.ID)) {
		time.Sleep(10 * time.Millisecond)
		b.Started = time.Now().UTC()
		b.ID = b.Started.Format(BackupIDLayout)
	}
	dir := to.base(b.ID)
	if err := errors.Join(s.host.makeDir(dir), s.host.makeDir(to.wal()), s.host.write(to.majorFile(), []byte(strconv.Itoa(major)))); err != nil {
		return b, err
	}
	// With no WAL of its own, a backup restores only if the archive works.
	if err := s.copyTo(ctx, dir, "--wal-method=none", "--label="+b.ID); err != nil {
		return b, errors.Join(err, s.host.Remove(dir))
	}
	b.Stopped = time.Now().UTC()
	// The newest history file is this backup's, since their names sort as their positions in the WAL do.
	histories, err := fs.Glob(s.host.root.FS(), filepath.Join(to.wal(), "*.backup"))
	if err != nil || len(histories) == 0 {
		return b, errors.Join(errors.New("the archive has no history of the backup"), err)
	}
	history, err := s.host.root.ReadFile(histories[len(histories)-1])
	segments := segmentInLabel.FindAllStringSubmatch(string(history), 2)
	if len(segments) < 2 {
		return b, errors.Join(errors.New("the backup's history names no WAL"), err)
	}
	b.BeginWAL, b.EndWAL = segments[0][1], segments[1][1]
	return b, nil
}

// Recovery is a point in an archive: the end of a backup if Immediate is set, a time after it, or else the end of the archive.
type Recovery struct {
	Archive   *Archive
	BackupID  string
	Time      time.Time
	Immediate bool
	// Major is the version that the restoring server stands in for.
	Major int
}

// simulated reports whether the point is from before the sandbox ran databases, and so has no rows.
func (r Recovery) simulated(since time.Time) bool {
	taken, err := time.Parse(BackupIDLayout, r.BackupID)
	return err == nil && taken.Before(since) && r.Time.Before(since)
}

var errPaused = errors.New("the recovery has paused, because the WAL was written with higher limits than the settings have")

// Restore gives the server the data of a point in an archive. It fails if the archive does not reach that point.
func (s *Server) Restore(ctx context.Context, r Recovery, c Config) error {
	if r.simulated(s.host.record.Since) {
		return s.Initialize(ctx)
	}
	if major, err := s.host.root.ReadFile(r.Archive.majorFile()); err == nil && string(major) != strconv.Itoa(r.Major) {
		return fmt.Errorf("version %d cannot open a backup of version %s", r.Major, major)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fill(func(draft string) error {
		base := r.Archive.base(filepath.Base(r.BackupID))
		if _, err := s.host.program("cp", "-Rp", s.host.path(base), s.host.path(draft)).Output(ctx); err != nil {
			return err
		}
		settings, err := s.recoverySettings(ctx, draft, r, c)
		if err := errors.Join(err, s.host.write(filepath.Join(draft, "recovery.signal"), nil)); err != nil {
			return err
		}
		ctx, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		defer s.stop()
		err = s.start(ctx, draft, settings, func(ctx context.Context) error {
			state, err := ask[string](ctx, s, "SELECT CASE WHEN pg_is_in_recovery() THEN pg_get_wal_replay_pause_state() ELSE 'done' END")
			if state == "paused" {
				giveUp(errPaused)
			}
			if state != "done" {
				return errors.Join(errors.New("the recovery goes on"), err)
			}
			return nil
		})
		if err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
		return nil
	})
}

// replayLimits maps pg_controldata's names to those of the settings that a recovery needs at least as high as the backup had them.
var replayLimits = map[string]string{
	"max_connections": "max_connections", "max_worker_processes": "max_worker_processes", "max_wal_senders": "max_wal_senders",
	"max_prepared_xacts": "max_prepared_transactions", "max_locks_per_xact": "max_locks_per_transaction",
}

var controlSetting = regexp.MustCompile(`(?m)^(\w+) setting: +(\d+)$`)

// recoverySettings raises the limits to the backup's, as CloudNativePG does, and not to those that the source had afterwards.
func (s *Server) recoverySettings(ctx context.Context, data string, r Recovery, c Config) (map[string]string, error) {
	settings := s.settingsFor(Config{Settings: c.Settings})
	settings["restore_command"] = "cp " + s.fromData(r.Archive.wal()) + "/%f %p"
	settings["recovery_target_action"] = "promote"
	if r.Immediate {
		settings["recovery_target"] = "immediate"
	} else if !r.Time.IsZero() {
		settings["recovery_target_time"] = r.Time.UTC().Format("2006-01-02 15:04:05.999999+00")
	}
	control, err := s.host.program(s.host.Programs.Path("pg_controldata"), s.host.path(data)).Output(ctx)
	for _, match := range controlSetting.FindAllStringSubmatch(control, -1) {
		name := replayLimits[match[1]]
		had, _ := strconv.Atoi(match[2])
		if asked, _ := strconv.Atoi(settings[name]); name != "" && asked < had {
			settings[name] = match[2]
		}
	}
	return settings, err
}
