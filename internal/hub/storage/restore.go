package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// RestoreGap is the least by which a restore raises the revision. The hub
// recognizes a restore by a jump of that size.
const RestoreGap = 1_000_000_000

// RevisionAt is the revision for a restore at that time. It rises by RestoreGap
// each second, so it also exceeds the revisions that followed any earlier restore.
func RevisionAt(t time.Time) int64 {
	return t.UnixNano()
}

// Member is one member of the cluster that a restore founds, in the terms of etcd's own flags.
type Member struct {
	Dir            string
	Name           string
	PeerURLs       []string
	InitialCluster string
	ClusterToken   string
}

// RestoreMember makes a member's data folder from a snapshot. It raises the revision and marks all earlier
// ones compacted, so that every watcher lists again. It moves the folder's old data aside, and returns
// that path.
func RestoreMember(file string, revision int64, member Member) (aside string, err error) {
	stored, err := snapshotRevision(file)
	if err != nil {
		return "", err
	}
	if revision < stored+RestoreGap {
		return "", fmt.Errorf("--revision is %d; for this snapshot it must be at least %d", revision, stored+RestoreGap)
	}
	if err := os.MkdirAll(member.Dir, 0o700); err != nil {
		return "", err
	}
	if err := requireStopped(member.Dir); err != nil {
		return "", err
	}

	// Stage inside the folder: it may be the root of a volume, and a rename cannot cross volumes.
	staging, err := os.MkdirTemp(member.Dir, ".restoring-*")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath:        file,
		OutputDataDir:       staging,
		Name:                member.Name,
		PeerURLs:            member.PeerURLs,
		InitialCluster:      member.InitialCluster,
		InitialClusterToken: member.ClusterToken,
		RevisionBump:        uint64(revision - stored),
		MarkCompacted:       true,
	}); err != nil {
		return "", fmt.Errorf("cannot restore %s: %w", file, err)
	}
	return replaceMember(member.Dir, staging, revision)
}

// RestoreEmbedded is RestoreMember for the embedded etcd of a hub that is not running.
func RestoreEmbedded(file string, revision int64, dataDir string) (aside string, err error) {
	dir, holder := embeddedDir(dataDir), &Embedded{}
	if err := holder.claim(dir); errors.Is(err, errInUse) {
		return "", fmt.Errorf("a hub is running on %s; stop it first", dataDir)
	} else if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, holder.Close()) }()

	defaults := embed.NewConfig()
	return RestoreMember(file, revision, Member{
		Dir:            filepath.Join(dir, "data"),
		Name:           defaults.Name,
		PeerURLs:       strings.Split(embed.DefaultInitialAdvertisePeerURLs, ","),
		InitialCluster: defaults.InitialCluster,
		ClusterToken:   defaults.InitialClusterToken,
	})
}

func snapshotRevision(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	defer file.Close()
	if err := verifySnapshot(file); err != nil {
		return 0, err
	}
	status, err := snapshot.NewV3(zap.NewNop()).Status(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read the snapshot %s: %w", path, err)
	}
	return status.Revision, nil
}

func replaceMember(dir, staging string, revision int64) (aside string, err error) {
	live := filepath.Join(dir, "member")
	aside = fmt.Sprintf("%s.before-%d", live, revision)
	if err := os.Rename(live, aside); errors.Is(err, fs.ErrNotExist) {
		aside = ""
	} else if err != nil {
		return "", err
	}
	if err := os.Rename(filepath.Join(staging, "member"), live); err != nil {
		return aside, err
	}
	return aside, syncDir(dir)
}

// requireStopped relies on a running member's lock on its newest log file.
func requireStopped(dir string) error {
	logs, err := fs.Glob(os.DirFS(dir), "member/wal/*.wal")
	if err != nil || len(logs) == 0 {
		return err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, logs[len(logs)-1]), os.O_WRONLY, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return fmt.Errorf("an etcd is running on %s; stop it first", dir)
	} else if err != nil {
		return err
	}
	return lock.Close()
}
