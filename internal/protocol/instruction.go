package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Action is what an instruction asks for.
type Action string

const (
	// ActionRevision creates or updates the instance.
	ActionRevision Action = "Revision"
	// ActionDetach fences the instance and leaves it running. It cancels an
	// earlier ActionDelete that has not begun to destroy anything.
	ActionDetach Action = "Detach"
	// ActionDelete is a deletion grant, the only thing that destroys an instance.
	ActionDelete Action = "Delete"
	// ActionRemoveArchives is the grant to remove a destroyed instance's archives from their bucket.
	// Its Instance has only a name, and a UID that no instance has.
	ActionRemoveArchives Action = "RemoveArchives"
)

// Instruction is the desired state of one instance. Detach and Delete
// need only Action, Sequence and Instance.
type Instruction struct {
	Action Action `json:"action"`
	// Sequence starts at 1 and rises with every new instruction for the instance.
	Sequence int64    `json:"sequence"`
	Instance Instance `json:"instance"`

	Revision      int64  `json:"revision,omitempty"`
	Size          Size   `json:"size,omitzero"`
	Image         string `json:"image,omitempty"`
	EngineVersion string `json:"engineVersion,omitempty"`
	// Parameters is the service's parameters object, which the adapter interprets.
	Parameters json.RawMessage `json:"parameters,omitempty"`
	// Backup is nil when backups are off.
	Backup *Backup `json:"backup,omitempty"`
	// BackupPlugin chooses the engine operator's backup plugin over its built-in support.
	BackupPlugin bool `json:"backupPlugin,omitempty"`
	// Restore is nil for an instance that starts empty.
	Restore *Restore `json:"restore,omitempty"`
	// Replacements counts the engines that the instance had before the one that Backup and Restore describe.
	Replacements int32 `json:"replacements,omitempty"`
	// Replace asks for the next engine.
	Replace *Replace `json:"replace,omitempty"`
	// Upgrades counts the major versions that the instance had before the one that Image and Backup describe.
	Upgrades int32 `json:"upgrades,omitempty"`
	// Upgrade asks for the next major version.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// Hibernated stops every instance, and keeps the volumes.
	Hibernated bool `json:"hibernated,omitempty"`
	// AdoptedAt is the sequence with which the hub last took the instance back. A revision lifts a fence that is older than that.
	AdoptedAt int64 `json:"adoptedAt,omitempty"`

	// The next three fields follow from the plan and the provider profile. A change to them does not raise the sequence.
	Replication Replication `json:"replication,omitzero"`
	// VolumesMove says that a volume outlives its worker, so that even an only instance may be evicted.
	VolumesMove bool `json:"volumesMove,omitempty"`
	// Maintenance is when the engine may restart for a change that nobody asked of this instance. Nil means at any time.
	Maintenance *Window `json:"maintenance,omitempty"`

	// Provisioned says that the hub has seen a revision applied. The runner then never creates the
	// engine again, even if it has lost its own record. Setting it does not raise the sequence.
	Provisioned bool `json:"provisioned,omitempty"`

	// A change to the next five fields raises the sequence and leaves the revision as it is.
	Bindings []Binding `json:"bindings,omitempty"`
	// CredentialVersions holds the roles whose password should be past version 1.
	CredentialVersions map[Role]int64 `json:"credentialVersions,omitempty"`
	// BackupRequests are the operations that each want one backup. An unfinished
	// backup that is no longer listed is abandoned.
	BackupRequests []types.UID `json:"backupRequests,omitempty"`
	// Promote asks for another primary.
	Promote *Promote `json:"promote,omitempty"`
	// Restart is the operation that wants every instance restarted once.
	Restart types.UID `json:"restart,omitempty"`

	// FinalBackup makes a Delete wait for a completed backup. Without one the
	// instance is retained.
	FinalBackup bool `json:"finalBackup,omitempty"`
	// AwaitRecord makes it wait further, until the hub has that backup on record
	// and sends the grant again, under the same sequence, without this field.
	AwaitRecord bool `json:"awaitRecord,omitempty"`

	// Archives are what ActionRemoveArchives removes. They are in one bucket, whose keys travel as the backup keys.
	Archives []Backup `json:"archives,omitempty"`
}

// Instance identifies a managed service in a tenant cluster.
type Instance struct {
	// UID and Name are those of the ManagedService that the instance was made for. An adoption changes neither.
	UID  types.UID `json:"uid"`
	Name string    `json:"name"`
	// Namespace is the instance's own namespace, which the hub chooses.
	Namespace string `json:"namespace"`
	Family    string `json:"family"`
	Project   string `json:"project,omitempty"`
	Plan      string `json:"plan,omitempty"`
}

// maxEngineName leaves room for the suffixes that engine operators append.
const maxEngineName = 50

// EngineName is the name of the engine resource, from which both sides derive
// host and pod names. It is the service's name wherever an operator accepts that.
func (i Instance) EngineName() string {
	if len(i.Name) <= maxEngineName && len(validation.IsDNS1035Label(i.Name)) == 0 {
		return i.Name
	}
	return "db"
}

// MemberName is the name of the engine's pod with the given ordinal.
func (i Instance) MemberName(ordinal int32) string {
	return i.EngineName() + "-" + strconv.Itoa(int(ordinal))
}

// Ordinal is the inverse of MemberName. It is 0 for any other name.
func (i Instance) Ordinal(member string) int32 {
	ordinal, err := strconv.ParseUint(strings.TrimPrefix(member, i.EngineName()+"-"), 10, 16)
	if err != nil || i.MemberName(int32(ordinal)) != member {
		return 0
	}
	return int32(ordinal)
}

// Size is a count of engine instances, and what each of them gets.
type Size struct {
	Instances    int32             `json:"instances"`
	CPU          resource.Quantity `json:"cpu"`
	Memory       resource.Quantity `json:"memory"`
	Storage      resource.Quantity `json:"storage"`
	StorageClass string            `json:"storageClass,omitempty"`
}

// Replication says which standbys a commit waits for. The zero value is asynchronous replication.
type Replication struct {
	SynchronousStandbys int32 `json:"synchronousStandbys"`
	// Required makes a commit wait even while too few standbys are up.
	Required bool `json:"required,omitempty"`
}

// Backup says where and when an instance is backed up. The bucket's keys
// travel apart from it, in a KindBackupKeys Secret.
type Backup struct {
	Endpoint string `json:"endpoint"`
	Bucket   string `json:"bucket"`
	// ArchiveName is the instance's folder in the bucket, unique to its UID.
	ArchiveName string `json:"archiveName"`
	// Schedule is a five-field cron expression in UTC. Empty means no base
	// backups on a schedule.
	Schedule      string `json:"schedule,omitempty"`
	RetentionDays int32  `json:"retentionDays,omitempty"`
	// BrokenAt is when the archive was last broken off, by the hub's clock. Each new value calls for a new base backup.
	BrokenAt time.Time `json:"brokenAt,omitzero"`
}

// Validate names the first thing that would make a runner refuse the instruction.
func (i Instruction) Validate() error {
	switch {
	case i.Sequence < 1 || i.Sequence > maxSerial:
		return fmt.Errorf("sequence %d is out of range", i.Sequence)
	case !IsUID(i.Instance.UID):
		return fmt.Errorf("instance UID %q is not a UID", i.Instance.UID)
	case i.Action == ActionRemoveArchives:
		return validateArchives(i.Archives)
	case !isSubdomain(i.Instance.Name) || !isLabel(i.Instance.Namespace) || !isLabel(i.Instance.Family):
		return errors.New("the instance needs a valid name, namespace and family")
	case i.FinalBackup && i.Action != ActionDelete:
		return errors.New("only a deletion takes a final backup")
	}
	switch i.Action {
	case ActionRevision:
		return errors.Join(i.validateRevision(), i.Restore.validate(i.Backup), i.Replace.validate(), i.Upgrade.validate(i.Backup), validateBindings(i.Bindings))
	case ActionDetach, ActionDelete:
		return nil
	default:
		return fmt.Errorf("action %q is unknown", i.Action)
	}
}

func (i Instruction) validateRevision() error {
	switch size := i.Size; {
	case i.Revision < 1 || i.Revision > maxSerial:
		return fmt.Errorf("revision %d is out of range", i.Revision)
	case !within(i.Sequence, i.AdoptedAt):
		return errors.New("the adoption is later than the instruction")
	case size.Instances < 1 || size.CPU.Sign() <= 0 || size.Memory.Sign() <= 0 || size.Storage.Sign() <= 0:
		return errors.New("instances, CPU, memory and storage must be positive")
	case !within(size.Instances-1, i.Replication.SynchronousStandbys):
		return errors.New("there are fewer standbys than must confirm a commit")
	case i.Image == "":
		return errors.New("a revision needs an image")
	case i.Backup != nil:
		return i.Backup.validate()
	}
	return nil
}

func (b Backup) validate() error {
	endpoint, err := url.Parse(b.Endpoint)
	switch {
	case err != nil || endpoint.Scheme != "https" || endpoint.Host == "":
		return fmt.Errorf("backup endpoint %q is not an HTTPS URL", b.Endpoint)
	case !isSubdomain(b.Bucket) || !isSubdomain(b.ArchiveName):
		return errors.New("backups need a valid bucket and archive name")
	case b.Schedule != "" && len(strings.Fields(b.Schedule)) != 5:
		return fmt.Errorf("backup schedule %q does not have five fields", b.Schedule)
	case b.RetentionDays < 0:
		return errors.New("backup retention is negative")
	}
	return nil
}
