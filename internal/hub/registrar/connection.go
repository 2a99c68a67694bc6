package registrar

import (
	"bytes"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/hub/connector"
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxAdoptedGeneration keeps a tenant who forges the runner's pinned generation from exhausting the generations.
const maxAdoptedGeneration = 1_000_000

// connectionState is what is known of the connection to a plane's cluster.
type connectionState struct {
	remote.PlaneObservation
	// fault is why the hub cannot try to connect.
	fault *health.Fault
	// claimedByOther means that another plane holds what this one would bind next.
	claimedByOther bool
}

// syncConnection makes the connection match the stored plane, and then observes it.
// In that order, an observation never belongs to an earlier credential or generation.
func (r *registrar) syncConnection(s observedState, local *localState) (c connectionState) {
	if !s.ownsPlaneName() {
		return c
	}
	name, stored := s.planeName(), recordOf(s.plane)
	mode := modeOf(stored, s.placements, r.hasPendingClusterWork(name))
	if mode == "" {
		local.kubeconfig = parsedKubeconfig{}
		r.Connector.RemovePlane(name)
	} else if c.fault = r.connect(s, mode, local); c.fault != nil {
		r.Connector.RemovePlane(name)
	} else {
		c.PlaneObservation = r.Connector.Plane(name)
	}

	if len(s.grants) > 0 && (stored.Phase == "" || stored.Phase == v1alpha1.RegistrationBootstrapping) {
		if stored.Binding == nil {
			c.claimedByOther = r.claims.heldByOther(name, s.source.Chain.Binding.ControlPlane.UID)
		} else if stored.Binding.KubeSystemUID == "" {
			c.claimedByOther = r.claims.heldByOther(name, c.KubeSystemUID)
		}
	}
	return c
}

// modeOf returns "" when the hub must not be connected to the cluster.
func modeOf(record lifecycle.Record, placements lifecycle.Placements, pendingWork bool) remote.Mode {
	switch {
	case record.Binding == nil:
		return ""
	case !record.Ended() && record.MayConnect():
		return remote.Manage
	case record.ReleasePending():
		return remote.Release
	case record.Ended() && (placements.Active+placements.Unresolved > 0 || pendingWork):
		return remote.Poll
	}
	return ""
}

// hasPendingClusterWork reports whether a namespace release needs the plane's cluster. That can outlast the registration.
func (r *registrar) hasPendingClusterWork(plane string) bool {
	return slices.ContainsFunc(r.Cache.Dispositions.By(controller.ByPlane, plane), func(d *v1alpha1.ServiceDisposition) bool { return d.Status.GuardReleaseDue() })
}

// connect declares the connection to the connector, or returns why it cannot. The credential
// is found by the bound control plane's UID, so the connection cannot lead to another one.
func (r *registrar) connect(s observedState, mode remote.Mode, local *localState) *health.Fault {
	stored, secret := recordOf(s.plane), s.source.Bound.Credential
	if secret.Presence == observed.Unreadable {
		// Falling back on the cache keeps one failed read from closing a working connection.
		secret = r.Management.Source(s.id, stored.Binding).Bound.Credential
	}
	credential, fault := local.kubeconfig.of(secret)
	if fault != nil {
		return fault
	}

	runner := protocol.Config{Families: stored.Families}
	if profile := chooseProfile(s.catalog.profiles, stored, s.source); profile != nil {
		runner.EgressURLs = profile.Spec.DefaultEgressProbeURLs
	}
	if endpoints := objectStores(s.catalog.plans, s.catalog.classes, stored.Families); len(endpoints) == 1 {
		runner.ObjectStoreEndpoint = endpoints[0]
	}
	r.Connector.SetPlane(s.planeName(), connector.Plane{
		Mode:       mode,
		Server:     secret.Server,
		Credential: credential,
		Generation: stored.Generation,
		Runner:     runner,
		Binding: remote.Binding{
			ClusterUID:      stored.Binding.Cluster.UID,
			ControlPlaneUID: stored.Binding.ControlPlane.UID,
			KubeSystemUID:   stored.Binding.KubeSystemUID,
		},
		ControlPlaneAddresses: strings.Fields(secret.Server + " " + secret.Endpoint),
		GrantUnconfirmed:      stored.GrantUnconfirmed,
	})
	return nil
}

// parsedKubeconfig caches the last parse, so that not every reconcile checks a private key.
type parsedKubeconfig struct {
	data       []byte
	credential connector.Credential
	fault      *health.Fault
}

func (p *parsedKubeconfig) of(secret kubedc.Credential) (connector.Credential, *health.Fault) {
	if fault := health.SecretFault(secret); fault != nil {
		return connector.Credential{}, fault
	}
	if !bytes.Equal(p.data, secret.Kubeconfig) {
		credential, err := connector.ParseKubeconfig(secret.Kubeconfig)
		p.credential, p.fault = credential, nil
		if err != nil {
			p.fault = health.KubeconfigFault(connector.ReasonOf(err))
		}
	}
	p.data = secret.Kubeconfig
	return p.credential, p.fault
}

// summarize reduces the connection to what the lifecycle needs.
func (c connectionState) summarize(grants []*v1alpha1.ServiceDataPlaneGrant) lifecycle.Connection {
	summary := lifecycle.Connection{
		KubeSystemUID:     c.KubeSystemUID,
		ClaimedByOther:    c.claimedByOther,
		Generation:        max(c.SignedGeneration, min(c.PinnedGeneration, maxAdoptedGeneration)),
		TrustedGeneration: c.SignedGeneration,
		Release:           remoteReleaseOf(c.PlaneObservation),
		NotEnrolled:       c.Enrolment.Reason == remote.ReasonGrantUnconfirmed,
	}
	// The tenant can forge the runner's pinned generation, so trust it only after an etcd restore.
	if slices.ContainsFunc(grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool { return g.Labels[v1alpha1.LabelConfirmAfterRestore] != "" }) {
		summary.TrustedGeneration = summary.Generation
	}
	switch {
	case c.fault != nil && c.fault.Certain(), c.Connection.State == remote.Failed && !c.Connection.Reason.Abuse():
		summary.State = lifecycle.ConnectionDown
	case c.Connection.State == remote.Healthy:
		summary.State = lifecycle.ConnectionUp
	}
	return summary
}

func remoteReleaseOf(o remote.PlaneObservation) v1alpha1.RemoteRelease {
	switch {
	case o.Mode != remote.Release:
		return v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseNotStarted, RemainingObjects: connector.InstalledObjects()}
	case o.Release.State == remote.Released:
		return v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseReleased}
	case o.Release.State == remote.ReleaseSuperseded:
		return v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleaseSuperseded}
	default:
		return v1alpha1.RemoteRelease{State: v1alpha1.RemoteReleasePending, RemainingObjects: o.Release.Remaining}
	}
}
