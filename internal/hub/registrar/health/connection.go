package health

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const reasonNotContacted = "NotContacted"

// Fault is why the hub cannot even try to connect.
type Fault struct {
	verdict verdict
}

// Certain is false if the hub merely could not read the management cluster.
func (f *Fault) Certain() bool {
	return f.verdict.status == metav1.ConditionFalse
}

// ChainFault describes an owner chain that leads to no control plane.
func ChainFault(chain kubedc.Chain) *Fault {
	switch chain.Presence {
	case observed.Present:
		return nil
	case observed.Absent:
		return &Fault{failed(v1alpha1.ReasonBindingUnverifiable, "The binding cannot be verified: "+string(chain.Break)+".")}
	default:
		return unreadable()
	}
}

// SecretFault describes an admin Secret that cannot be used.
func SecretFault(credential kubedc.Credential) *Fault {
	switch {
	case credential.Presence == observed.Present:
		return nil
	case credential.Presence == observed.Unreadable:
		return unreadable()
	case credential.Fault == kubedc.CredentialNotControlled:
		return &Fault{failed("KubeconfigNotControlled", "The admin kubeconfig Secret is not controlled by the bound TenantControlPlane. "+renewSecret)}
	case credential.Fault == kubedc.CredentialKeyMissing:
		return KubeconfigFault(remote.ReasonKubeconfigKeyMissing)
	case credential.Fault == kubedc.CredentialOversized:
		return KubeconfigFault(remote.ReasonKubeconfigInvalid)
	default:
		return &Fault{failed("KubeconfigMissing", "The bound TenantControlPlane or its admin kubeconfig Secret is missing. Check the control plane and Kamaji.")}
	}
}

// KubeconfigFault describes a kubeconfig that the connector refused.
func KubeconfigFault(reason remote.Reason) *Fault {
	return &Fault{connectionFailure(reason)}
}

func unreadable() *Fault {
	return &Fault{unknown("ManagementUnreadable", "The hub cannot read the Cluster API and Kamaji objects. Check their CRDs and the hub's log.")}
}

const (
	renewSecret = "Delete the Secret, and Kamaji writes it anew."
	seeReport   = "The plane's ServiceDataPlaneReport has the details."
)

var connectionAdvice = map[remote.Reason]string{
	remote.ReasonKubeconfigKeyMissing:     "The admin kubeconfig Secret has no key admin.svc. " + renewSecret,
	remote.ReasonKubeconfigInvalid:        "The admin kubeconfig has no usable inline CA, certificate and key. " + renewSecret,
	remote.ReasonKubeconfigUnsafe:         "The admin kubeconfig names a program, a file or a proxy, or skips TLS verification. " + renewSecret,
	remote.ReasonUnauthorized:             "The cluster does not accept the admin certificate. " + renewSecret,
	remote.ReasonForbidden:                "The cluster refuses the admin user. Restore its ClusterRoleBinding kubeadm:cluster-admins.",
	remote.ReasonServerCertificateInvalid: "The API server's certificate does not match the admin kubeconfig's CA. " + renewSecret,
	remote.ReasonUnreachable:              "The cluster's API server cannot be reached. Check the TenantControlPlane's pods and Service.",
	remote.ReasonTimedOut:                 "The cluster's API server does not answer in time. Check the TenantControlPlane's pods and its datastore.",
	remote.ReasonServerError:              "The cluster's API server answers with errors. " + seeReport,
	remote.ReasonClusterMismatch:          "Another cluster than the bound one answers at the control plane's address. It needs a new grant.",
}

func connectionFailure(reason remote.Reason) verdict {
	return failed(reason, cmp.Or(connectionAdvice[reason],
		"The cluster's answers exceed the hub's limits or are not those of an API server. Check what writes to kube-dc-service-runner."))
}

func (in Input) connection() verdict {
	connection := in.Observation.Connection
	switch {
	case in.Fault != nil:
		return in.Fault.verdict
	case in.Observation.Mode == "":
		return in.notContacted()
	case connection.State == remote.Healthy:
		return passed("Connected", "The hub reaches the cluster with the bound kubeconfig.")
	case connection.State == remote.Failed:
		return connectionFailure(connection.Reason)
	default:
		return notCheckedYet
	}
}

func (in Input) notContacted() verdict {
	if in.Stage == StageEnded {
		return unknown(reasonNotContacted, "The registration has ended.")
	}
	return unknown(reasonNotContacted, "The hub does not call the cluster before it has a grant, a binding and a provider profile. See status.blockers.")
}

// unobservable reports whether the hub cannot check the cluster at all, and returns the verdict that every check then gets.
func (in Input) unobservable() (verdict, bool) {
	switch {
	case in.Stage != StageManaged:
		return in.notContacted(), true
	case in.Fault != nil || in.Observation.Connection.State == remote.Failed:
		return unknown("ConnectorUnhealthy", "The check needs a connection to the cluster. See the condition ConnectorHealthy."), true
	case in.Observation.Connection.State == remote.Unknown:
		return notCheckedYet, true
	}
	return verdict{}, false
}

// What the hub installs in a cluster.
const (
	trustBundle      = "runner trust bundle"
	runnerStateGuard = "runner-state guard"
)

func (in Input) installed(health remote.Health, what string) verdict {
	if in.Stage == StageEnded {
		return failed(v1alpha1.ReasonInstallGated, "The registration has ended, so the hub no longer installs the "+what+".")
	}
	if v, ok := in.unobservable(); ok {
		return v
	}
	switch {
	case health.State == remote.Unknown:
		return notCheckedYet
	case health.State == remote.Healthy:
		return passed("Installed", "The "+what+" is installed.")
	case health.Reason == remote.ReasonEnrolledElsewhere:
		return failed(health.Reason, "The cluster is enrolled for another plane. Retire that plane and let its remote release finish.")
	case health.Reason == remote.ReasonGrantUnconfirmed:
		return failed(health.Reason, "The hub was restored from a snapshot, and may have left the cluster since. It installs nothing until the grant is confirmed. See status.blockers.")
	case health.Reason == remote.ReasonSuperseded:
		return failed(health.Reason, "The cluster is enrolled for a later generation than the hub has on record. Withdraw and register it again.")
	default:
		return failed(health.Reason, "The cluster refuses the "+what+". "+seeReport)
	}
}

func (in Input) heartbeat() verdict {
	if in.Stage == StageManaged && in.Observation.Heartbeat == remote.HeartbeatStale {
		return failed("HeartbeatStale", "The runner has not reported within the heartbeat timeout. "+checkRunner)
	}
	if v, ok := in.unobservable(); ok {
		return v
	}
	if in.Observation.Heartbeat == remote.HeartbeatFresh {
		return passed("HeartbeatFresh", "The runner reported recently.")
	}
	return notCheckedYet
}
