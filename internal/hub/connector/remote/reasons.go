package remote

// Reason is a word from the closed set below, fit for a condition.
type Reason string

// The credential does not work.
const (
	ReasonKubeconfigKeyMissing     Reason = "KubeconfigKeyMissing"
	ReasonKubeconfigInvalid        Reason = "KubeconfigInvalid"
	ReasonKubeconfigUnsafe         Reason = "KubeconfigUnsafe"
	ReasonUnauthorized             Reason = "Unauthorized"
	ReasonForbidden                Reason = "Forbidden"
	ReasonServerCertificateInvalid Reason = "ServerCertificateInvalid"
)

// The cluster does not answer.
const (
	ReasonUnreachable Reason = "Unreachable"
	ReasonTimedOut    Reason = "TimedOut"
	ReasonServerError Reason = "ServerError"
)

// ReasonClusterMismatch means that another cluster answers at the address: its
// kube-system UID is not the bound one.
const ReasonClusterMismatch Reason = "ClusterMismatch"

// The cluster answers, but not as an API server may. See Reason.Abuse.
const (
	ReasonResponseTooLarge  Reason = "ResponseTooLarge"
	ReasonTooManyObjects    Reason = "TooManyObjects"
	ReasonEventFlood        Reason = "EventFlood"
	ReasonRedirected        Reason = "Redirected"
	ReasonMalformedResponse Reason = "MalformedResponse"
	ReasonWatchInterrupted  Reason = "WatchInterrupted"
)

// An installation, a delivery or a remote release failed on a working connection.
const (
	// ReasonWriteRefused covers RBAC, admission and quota in the tenant cluster.
	ReasonWriteRefused Reason = "WriteRefused"
	// ReasonSuperseded means that the cluster holds a later generation or sequence.
	ReasonSuperseded Reason = "Superseded"
	// ReasonEnrolledElsewhere means that the cluster is enrolled for another plane.
	ReasonEnrolledElsewhere Reason = "EnrolledElsewhere"
	// ReasonGrantUnconfirmed means that the cluster has no trust bundle, and Plane.GrantUnconfirmed forbids a new one.
	ReasonGrantUnconfirmed Reason = "GrantUnconfirmed"
	// ReasonInstructionInvalid means that the hub's own instruction failed validation.
	ReasonInstructionInvalid Reason = "InstructionInvalid"
	// ReasonGuardNotEnforced means that the cluster admits what the backup guard refuses.
	ReasonGuardNotEnforced Reason = "GuardNotEnforced"
)

// There is no usable report.
const (
	ReasonReportMissing Reason = "ReportMissing"
	// ReasonReportOutdated is normal for a moment after Plane.Runner changes.
	ReasonReportOutdated    Reason = "ReportOutdated"
	ReasonReportTooLarge    Reason = "ReportTooLarge"
	ReasonReportMalformed   Reason = "ReportMalformed"
	ReasonReportUnsupported Reason = "ReportUnsupported"
)

// Abuse reports whether the cluster broke the protocol, as opposed to being unreachable or rejecting the
// credential.
func (r Reason) Abuse() bool {
	switch r {
	case ReasonResponseTooLarge, ReasonTooManyObjects, ReasonEventFlood, ReasonRedirected,
		ReasonMalformedResponse, ReasonWatchInterrupted:
		return true
	default:
		return false
	}
}
