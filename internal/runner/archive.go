package runner

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/servicehub/servicehub/internal/protocol"
)

// signingRegion is the one that the engines sign for too.
const signingRegion = "us-east-1"

// removeArchives carries out an ActionRemoveArchives. A large archive takes several attempts, each of which removes a part.
func (s *reconcileState) removeArchives(ctx context.Context, grant *protocol.Instruction) error {
	if grant == nil {
		return nil
	}
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	keys, err := s.deliveredKeys(attempt, protocol.AccessKeyIDKey, protocol.SecretAccessKeyKey, protocol.ReasonBackupKeysMissing)
	if err == nil {
		err = s.confirmGrant(attempt)
	}
	for _, archive := range grant.Archives {
		if err == nil {
			err = removeArchive(attempt, archive, string(keys[protocol.AccessKeyIDKey]), string(keys[protocol.SecretAccessKeyKey]))
		}
	}
	if s.rec.Waiting = ""; err != nil {
		s.wait(err)
	} else {
		s.writeReceipt(*grant, protocol.OutcomeDestroyed, protocol.ReasonDeleted)
	}
	s.rec.Notes = s.notes
	return s.file.save(ctx, s.rec)
}

func removeArchive(ctx context.Context, archive protocol.Backup, keyID, key string) error {
	endpoint, err := url.Parse(archive.Endpoint)
	if err != nil {
		return err
	}
	store, err := minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(keyID, key, ""), Secure: true, Region: signingRegion, BucketLookup: minio.BucketLookupPath,
	})
	if err != nil {
		return err
	}
	// Without the slash, the prefix would also match the archives whose names start with this one's.
	listing := store.ListObjectsIter(ctx, archive.Bucket, minio.ListObjectsOptions{Prefix: archive.ArchiveName + "/", Recursive: true})
	var listErr, removeErr error
	results, err := store.RemoveObjectsWithIter(ctx, archive.Bucket, func(yield func(minio.ObjectInfo) bool) {
		for object := range listing {
			if listErr = object.Err; listErr != nil || !yield(object) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err != nil {
		return err
	}
	for result := range results {
		removeErr = cmp.Or(removeErr, result.Err)
	}
	// The library ends both sequences without an error when ctx ends.
	if err := cmp.Or(listErr, removeErr, ctx.Err()); err != nil {
		return fmt.Errorf("remove the archive %s: %w", archive.ArchiveName, err)
	}
	return nil
}
