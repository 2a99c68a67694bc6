package postgresql

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
)

func TestABaseBackupIsDueUntilOneHasCompletedSinceTheBreak(t *testing.T) {
	instance, now := revision("").Instance, time.Now()
	schedule := &backup{ObjectMeta: metav1.ObjectMeta{UID: "schedule", CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))}}
	taken := func(key protocol.BackupKey, phase string, age time.Duration) *backup {
		b := renderSingleBackup(instance, key)
		b.CreationTimestamp, b.Status.Phase = metav1.NewTime(now.Add(-age)), phase
		return b
	}
	base := func(of types.UID, phase string, age time.Duration) []*backup {
		return []*backup{taken(protocol.BaseBackup(of, now.Add(-age)), phase, age)}
	}
	for name, c := range map[string]struct {
		backups []*backup
		due     bool
		surplus int
	}{
		"none":                          {nil, true, 0},
		"one runs":                      {base(schedule.UID, "running", time.Minute), false, 0},
		"one has completed":             {base(schedule.UID, "completed", time.Minute), false, 0},
		"a manual one has completed":    {[]*backup{taken(protocol.ManualBackup("operation"), "completed", time.Minute)}, false, 0},
		"one from before the break":     {[]*backup{taken(protocol.ManualBackup("operation"), "completed", 2*time.Hour)}, true, 0},
		"one from the break's second":   {base("earlier", "completed", time.Hour), true, 0},
		"one has just failed":           {base(schedule.UID, "failed", time.Second), false, 0},
		"one failed a while ago":        {base(schedule.UID, "failed", time.Minute), true, 0},
		"many have failed, so it waits": {slices.Repeat(base(schedule.UID, "failed", time.Minute), keptAttempts+2), false, 2},
		"it never gives up":             {slices.Repeat(base(schedule.UID, "failed", 11*time.Minute), 50), true, 50 - keptAttempts},
	} {
		if due, surplus := (archive{instance, schedule, c.backups}).baseBackupDue(now); due != c.due || len(surplus) != c.surplus {
			t.Errorf("%s: due is %t, with %d to delete", name, due, len(surplus))
		}
	}
}
