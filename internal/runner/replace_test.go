package runner

import (
	"context"
	"testing"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// successor is an engine that has replaced another. Any call but Observe panics.
type successor struct{ family.Adapter }

func (successor) Observe(context.Context, protocol.Instance) (protocol.Engine, []protocol.Note) {
	return protocol.Engine{UID: "new", Replacements: 1}, nil
}

func TestAReplacementWhoseRecordIsLostIsNeitherRepeatedNorDenied(t *testing.T) {
	for _, withdrawn := range []bool{false, true} {
		var s reconcileState
		grant := &protocol.Replace{Operation: "restore", EngineUID: "old", ArchiveName: "db-r1", KeepVolumes: true, Withdrawn: withdrawn}
		next, err := s.replaceEngine(t.Context(), successor{}, protocol.Instruction{Backup: &protocol.Backup{ArchiveName: "db"}, Replace: grant})
		if err != nil || next.Backup.ArchiveName != "db-r1" || s.rec.Replacement != (protocol.Replacement{Operation: "restore", Done: true}) || !s.rec.KeepsVolumes {
			t.Errorf("withdrawn %t: got the archive %s and the record %+v: %v", withdrawn, next.Backup.ArchiveName, s.rec, err)
		}
	}
}
