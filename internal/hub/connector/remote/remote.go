// Package remote describes, as plain values, what the hub wants of a tenant
// cluster and what it has observed there. The connector does the I/O.
package remote

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

// Mode is what the connector may do in a cluster.
type Mode string

const (
	// Manage installs and repairs the trust bundle and the runner-state guard,
	// watches the runner, and delivers instructions.
	Manage Mode = "Manage"
	// Release removes the trust bundle and the runner-state guard, and then acts as Poll.
	Release Mode = "Release"
	// Poll only reads the namespaces that intents ask for. With none to read it
	// leaves the cluster alone after the first contact.
	Poll Mode = "Poll"
)

// Binding identifies one incarnation of a cluster.
type Binding struct {
	ClusterUID      types.UID
	ControlPlaneUID types.UID
	// KubeSystemUID is verified before anything else is read or written. While it
	// is empty the connector does nothing but read and report that UID.
	KubeSystemUID types.UID
}

// Intent is the desired state of one instance.
type Intent struct {
	// Generation and Binding must equal the plane's for a delivery. For reads an
	// equal Binding is enough.
	Generation int64
	Binding    Binding
	// Instruction is nil to deliver nothing. What was delivered stays.
	Instruction *protocol.Instruction
	// BackupKeys is delivered as a Secret before the instruction.
	BackupKeys *BackupKeys
	// RestoreKeys open the archive of a restore's source, and travel in the same Secret.
	RestoreKeys *BackupKeys
	Actions     Actions
	// VerifyNamespace names a namespace to read now, after each new receipt, and
	// at every slow poll.
	VerifyNamespace string
}

// BackupKeys opens the Project's bucket.
type BackupKeys struct {
	AccessKeyID     string
	SecretAccessKey string
}

// String keeps the keys out of logs.
func (BackupKeys) String() string { return "(backup keys)" }

// Change says that an observation differs from what it was. Instance is empty
// for the plane's own, and is set only for instances that have an intent.
type Change struct {
	Plane    string
	Instance types.UID
}

// State is the result of a check.
type State int

// The zero State is Unknown.
const (
	Unknown State = iota
	Healthy
	Failed
)

// Health is a State, with a Reason if it is Failed.
type Health struct {
	State  State
	Reason Reason
}

// Heartbeat is judged by the hub's clock, counting only changes that it saw.
type Heartbeat int

const (
	// HeartbeatUnknown lasts until the first heartbeat, or until one timeout after
	// the watch was first established.
	HeartbeatUnknown Heartbeat = iota
	// HeartbeatFresh means that a heartbeat arrived within the timeout.
	HeartbeatFresh
	// HeartbeatStale means that none did.
	HeartbeatStale
)

// ReleaseState is the progress of Release mode.
type ReleaseState int

const (
	// ReleasePending means that objects may remain, and that the connector retries.
	ReleasePending ReleaseState = iota
	// Released means that each object was read back as absent.
	Released
	// ReleaseSuperseded means that the objects now belong to a later generation
	// or to another plane, and were left alone.
	ReleaseSuperseded
)

// ReleaseProgress is set in Release mode only.
type ReleaseProgress struct {
	State ReleaseState
	// Remaining lists, as Kind/name, the objects not yet seen to be gone.
	Remaining []string
	// Reason says why the last attempt failed, if the connection itself held.
	Reason Reason
}

// PlaneObservation is what the connector knows about a plane. It is the zero
// value for a plane that is not set.
type PlaneObservation struct {
	// Mode, Generation and Binding are those of the connection that made the observation.
	Mode       Mode
	Generation int64
	Binding    Binding

	// Connection says whether the cluster answers. While it is Failed, the fields
	// below it keep their last values, except that Heartbeat goes stale.
	Connection    Health
	KubeSystemUID types.UID

	// Enrolment is about the trust bundle, and StateGuard about the runner-state guard.
	Enrolment  Health
	StateGuard Health
	Heartbeat  Heartbeat
	// BackupAdmission is Healthy once the backup guard is enforced and the signed backup admission is written.
	BackupAdmission Health

	// Report is set exactly when ReportHealth is Healthy. It then matches the plane's current Generation and
	// Runner. ReportHealth is Unknown until the cluster has been read. Report.Notes is empty.
	Report       *protocol.Report
	ReportHealth Health

	// SignedGeneration is the latest generation of this plane for which the cluster
	// holds an instruction signed by the hub. If it exceeds Generation, the hub's
	// records are older than the cluster's.
	SignedGeneration int64
	// PinnedGeneration is the generation of this plane that the runner says it has pinned.
	PinnedGeneration int64
	// Unverified lists, by UID, the instances that may exist and whose instruction fails to verify.
	Unverified []UnverifiedInstance

	Release ReleaseProgress

	// Notes holds all text from the cluster, escaped, bounded and sorted.
	Notes []protocol.Note
}

// UnverifiedInstance has an instruction that no current key has signed for this plane. The tenant can
// forge its Size.
type UnverifiedInstance struct {
	UID  types.UID
	Size protocol.Size
}

// InstanceObservation is what the connector knows about an instance. It is the
// zero value unless the connection is Healthy and under the intent's Binding.
type InstanceObservation struct {
	// Delivered is the sequence of the instruction that the cluster holds, signed
	// by the hub for the plane's current generation. If it exceeds the intent's,
	// DeliveryFailure is ReasonSuperseded.
	Delivered       int64
	DeliveryFailure Reason

	// StatusPresence is Unreadable outside Manage mode, and for a malformed record.
	StatusPresence observed.Presence
	// Status is the zero value unless StatusPresence is Present. Status.Notes is empty.
	Status protocol.InstanceStatus

	// Namespace is about Intent.VerifyNamespace. Absent comes only from the API
	// server's NotFound for that name, between two checks of the kube-system UID.
	Namespace observed.Presence

	Actions ActionResults
}
