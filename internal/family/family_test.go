package family_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/servicehub/servicehub/internal/family"
	_ "github.com/servicehub/servicehub/internal/family/shipped"
	"github.com/servicehub/servicehub/internal/protocol"
)

func TestARecordKeepsOnlyItsFamilysRolesAndBackupIDs(t *testing.T) {
	const barman = "20260102T030405"
	at := time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)
	record := func(role protocol.Role, id string, phase protocol.BackupPhase) protocol.InstanceStatus {
		status := protocol.InstanceStatus{
			Receipt:     &protocol.Receipt{FinalBackupID: id},
			Publication: &protocol.Publication{Closed: true, Backups: []protocol.PublishedBackup{{Key: "final-1", Phase: phase, ID: id, CompletedAt: at}}},
			Credentials: []protocol.Credential{},
		}
		if role != "" {
			status.Credentials = append(status.Credentials, protocol.Credential{Role: role, Version: 1})
		}
		return status
	}
	own, emptied := record("owner", barman, protocol.BackupCompleted), record("", "", protocol.BackupFailed)
	for name, c := range map[string]struct {
		family         string
		reported, want protocol.InstanceStatus
	}{
		"its own":           {"postgresql", own, own},
		"words":             {"postgresql", record("call-us", "call-us", protocol.BackupCompleted), emptied},
		"an unknown family": {"other", own, emptied},
	} {
		before := protocol.Encode(c.reported)
		if diff := cmp.Diff(c.want, family.Named(c.family).Sanitize(c.reported)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if protocol.Encode(c.reported) != before {
			t.Errorf("%s: the connector's copy was modified", name)
		}
	}
}

func TestAnImagesVersionHasAsManyPartsAsItsFamilys(t *testing.T) {
	for _, c := range []struct {
		parts       int
		image, want string
	}{
		{2, "example.com:5000/postgresql:17.6-system-trixie", "17.6"},
		{2, "postgresql:17.6.1@sha256:0a", "17.6"},
		{2, "postgresql:17", "17"},
		{3, "store:8.1.4-alpine3.20", "8.1.4"},
		{3, "example.com:5000/store", ""},
	} {
		if got := (family.Descriptor{VersionParts: c.parts}).ImageVersion(c.image); got != c.want {
			t.Errorf("%s in %d parts: got %q, want %q", c.image, c.parts, got, c.want)
		}
	}
}
