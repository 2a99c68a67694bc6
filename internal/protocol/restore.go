package protocol

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Restore is the backup that an engine starts from. The keys of its bucket travel with the backup keys.
type Restore struct {
	// Source has no schedule or retention.
	Source   Backup `json:"source"`
	BackupID string `json:"backupID"`
	// TargetTime is where the replay of the archive stops, and ToEnd replays all of it. With neither, nothing after the backup is replayed.
	TargetTime time.Time `json:"targetTime,omitzero"`
	ToEnd      bool      `json:"toEnd,omitempty"`
}

func (r *Restore) validate(own *Backup) error {
	switch {
	case r == nil:
		return nil
	case !backupIDPattern.MatchString(r.BackupID):
		return errors.New("a restore needs a backup ID")
	case own != nil && own.ArchiveName == r.Source.ArchiveName:
		return errors.New("a restored instance must not write to the archive that it came from")
	}
	return r.Source.validate()
}

// Replace is the grant to destroy one engine, and to make another in its place from a backup.
type Replace struct {
	// Operation tells one grant from the next.
	Operation types.UID `json:"operation"`
	EngineUID types.UID `json:"engineUID"`
	Restore   Restore   `json:"restore"`
	// ArchiveName is the new engine's folder in the bucket.
	ArchiveName string `json:"archiveName"`
	// KeepVolumes keeps the old engine's volumes until the new one is ready.
	KeepVolumes bool `json:"keepVolumes,omitempty"`
	// Withdrawn forbids the runner to begin. Once it has begun, the only way on is to finish.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

func (r *Replace) validate() error {
	switch {
	case r == nil:
		return nil
	case !IsUID(r.Operation) || !IsUID(r.EngineUID) || !isSubdomain(r.ArchiveName):
		return errors.New("a replacement needs an operation, an engine and an archive name")
	}
	return r.Restore.validate(&Backup{ArchiveName: r.ArchiveName})
}

// Replaced returns the revision as it describes the engine that its Replace asks for.
func (i Instruction) Replaced() Instruction {
	if i.Backup != nil {
		i.Backup = new(*i.Backup)
		i.Backup.ArchiveName = i.Replace.ArchiveName
	}
	i.Restore, i.Replacements, i.Replace = &i.Replace.Restore, i.Replacements+1, nil
	return i
}

// Replacement is the last Replace that the runner has begun. It is recorded before anything is destroyed.
type Replacement struct {
	Operation types.UID `json:"operation"`
	// Done means that the new engine exists. It need not be ready.
	Done bool `json:"done,omitempty"`
}

func validateArchives(archives []Backup) error {
	if len(archives) == 0 {
		return errors.New("a removal needs an archive")
	}
	var errs []error
	for _, archive := range archives {
		errs = append(errs, archive.validate())
	}
	return errors.Join(errs...)
}
