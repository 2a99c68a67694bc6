package storage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// partialPattern names a snapshot that is still being written.
const partialPattern = ".partial-snapshot-*"

// SaveSnapshot writes a snapshot that only this user can read. The file appears
// under its name only once it is whole and on disk.
func SaveSnapshot(ctx context.Context, source clientv3.Maintenance, file string) error {
	partial, err := os.CreateTemp(filepath.Dir(file), partialPattern)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(receive(ctx, source, partial), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), file); err != nil {
		return err
	}
	return syncDir(filepath.Dir(file))
}

func receive(ctx context.Context, source clientv3.Maintenance, file *os.File) error {
	// A member that is cut off from the others would give old data.
	reply, err := source.SnapshotWithVersion(clientv3.WithRequireLeader(ctx))
	if err != nil {
		return fmt.Errorf("asking etcd for a snapshot: %w", err)
	}
	defer reply.Snapshot.Close()
	if _, err := io.Copy(file, reply.Snapshot); err != nil {
		return fmt.Errorf("receiving the snapshot: %w", err)
	}
	if err := verifySnapshot(file); err != nil {
		return err
	}
	return file.Sync()
}

// verifySnapshot checks the digest that etcd appends.
func verifySnapshot(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	damaged := fmt.Errorf("%s is not a whole etcd snapshot: its checksum does not match", file.Name())
	size := info.Size() - sha256.Size
	if size <= 0 {
		return damaged
	}
	digest, stated := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(digest, io.NewSectionReader(file, 0, size)); err != nil {
		return err
	}
	if _, err := file.ReadAt(stated, size); err != nil {
		return err
	}
	if !bytes.Equal(digest.Sum(nil), stated) {
		return damaged
	}
	return nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
