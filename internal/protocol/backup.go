package protocol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// MaxPublishedBackups is how many of an instance's newest backups a publication lists.
const MaxPublishedBackups = 64

// BackupGuardLabel marks a namespace that the backup guard refuses to delete.
const BackupGuardLabel = "services.kube-dc.com/backup-guard"

// Keys of a KindBackupKeys Secret that open the archive of a restore's source.
const (
	RestoreAccessKeyIDKey     = "RESTORE_" + AccessKeyIDKey
	RestoreSecretAccessKeyKey = "RESTORE_" + SecretAccessKeyKey
)

// BackupKey identifies a backup within its instance and says what started it:
// manual-<digest>, final-<sequence>, other-<digest>, the time of a schedule, or base-<digest>-<time>.
// Except for other-, the engine's backup object is named <engine>-<key>.
type BackupKey string

var backupKeyPattern = regexp.MustCompile(`^([0-9]{14}|(manual|other)-[0-9a-f]{16}|final-[0-9]{1,16}|base-[0-9a-f]{6}-[0-9]{1,10})$`)

// Valid reports whether the key has one of those forms.
func (k BackupKey) Valid() bool { return backupKeyPattern.MatchString(string(k)) }

// Origin is what started a backup.
type Origin string

// The origins of a backup.
const (
	OriginManual    Origin = "Manual"
	OriginScheduled Origin = "Scheduled"
	OriginFinal     Origin = "Final"
	OriginOther     Origin = "Other"
)

// Origin reads the key's form.
func (k BackupKey) Origin() Origin {
	switch prefix, _, _ := strings.Cut(string(k), "-"); prefix {
	case "manual":
		return OriginManual
	case "final":
		return OriginFinal
	case "other":
		return OriginOther
	default:
		return OriginScheduled
	}
}

// ManualBackup is the key of an operation's backup.
func ManualBackup(operation types.UID) BackupKey {
	return BackupKey("manual-" + digest([]byte(operation)))
}

// FinalBackup is the key of a deletion grant's backup.
func FinalBackup(sequence int64) BackupKey {
	return BackupKey("final-" + strconv.FormatInt(sequence, 10))
}

// BaseBackup is the key of one attempt at the first backup of a schedule.
func BaseBackup(schedule types.UID, at time.Time) BackupKey {
	return BackupKey(basePrefix(schedule) + strconv.FormatInt(at.Unix(), 10))
}

func basePrefix(schedule types.UID) string { return "base-" + digest([]byte(schedule))[:6] + "-" }

// IsBase reports whether the key is a BaseBackup of any schedule.
func (k BackupKey) IsBase() bool { return strings.HasPrefix(string(k), "base-") }

// IsBaseOf reports whether the key is a BaseBackup of that schedule.
func (k BackupKey) IsBaseOf(schedule types.UID) bool {
	return strings.HasPrefix(string(k), basePrefix(schedule))
}

// OtherBackup is the key of a backup object that somebody else made, and whose name is therefore free text.
func OtherBackup(object types.UID) BackupKey { return BackupKey("other-" + digest([]byte(object))) }

// BackupName is the name of the engine's backup object.
func (i Instance) BackupName(key BackupKey) string { return i.EngineName() + "-" + string(key) }

// BackupPhase is how far a backup has come.
type BackupPhase string

// The phases of a backup.
const (
	BackupPending   BackupPhase = "Pending"
	BackupRunning   BackupPhase = "Running"
	BackupCompleted BackupPhase = "Completed"
	BackupFailed    BackupPhase = "Failed"
)

// PublishedBackup is one backup. A completed one has an ID and a CompletedAt.
type PublishedBackup struct {
	Key   BackupKey   `json:"key"`
	Phase BackupPhase `json:"phase"`
	ID    string      `json:"id,omitempty"`
	// The times are by the tenant's clock.
	StartedAt   time.Time `json:"startedAt,omitzero"`
	CompletedAt time.Time `json:"completedAt,omitzero"`
}

// Publication is the runner's list of an instance's backups, newest first.
type Publication struct {
	Backups []PublishedBackup `json:"backups,omitempty"`
	// Closed is set with a receipt. The list then no longer changes.
	Closed bool `json:"closed,omitempty"`
}

// ID is how a receipt names the publication.
func (p *Publication) ID() string { return digest(mustMarshal(p)) }

// Find returns the zero value for a backup that is not listed. p may be nil.
func (p *Publication) Find(key BackupKey) PublishedBackup {
	if p != nil {
		if i := slices.IndexFunc(p.Backups, func(b PublishedBackup) bool { return b.Key == key }); i >= 0 {
			return p.Backups[i]
		}
	}
	return PublishedBackup{}
}

// NewPublication applies the parser's rules to the backups, so that the runner and the hub compute the same ID.
func NewPublication(backups []PublishedBackup) *Publication {
	p := &Publication{Backups: backups}
	p.vet()
	return p
}

func (p *Publication) vet() {
	seen := map[BackupKey]bool{}
	p.Backups = keep(p.Backups, MaxPublishedBackups, func(b PublishedBackup) bool {
		first := !seen[b.Key]
		seen[b.Key] = true
		return first && b.Key.Valid() && slices.Contains([]BackupPhase{BackupPending, BackupRunning, BackupCompleted, BackupFailed}, b.Phase)
	})
	for i := range p.Backups {
		b := &p.Backups[i]
		b.ID, b.StartedAt, b.CompletedAt = matchOrEmpty(backupIDPattern, b.ID), plausibleTime(b.StartedAt), plausibleTime(b.CompletedAt)
		if b.Phase == BackupCompleted && (b.ID == "" || b.CompletedAt.IsZero()) {
			b.Phase = BackupFailed
		}
	}
}
