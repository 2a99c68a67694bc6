package registrar

import (
	"bytes"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector"
	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/registrar/health"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxAdoptedGeneration keeps a forged pin from exhausting the generations.
const maxAdoptedGeneration = 1_000_000

// modeOf is empty when the hub has no business in the cluster.
func modeOf(record lifecycle.Record, holdings lifecycle.Holdings) remote.Mode {
	switch {
	case record.Binding == nil:
		return ""
	case !record.Ended() && record.Contacts():
		return remote.Manage
	case record.ReleasePending():
		return remote.Release
	case record.Ended() && holdings.Active+holdings.Unresolved+holdings.Actions > 0:
		return remote.Poll
	}
	return ""
}

// connect makes the plane's connection follow its stored record, and returns
// what it shows, or why there is none. The credential is looked up by the bound
// control plane's UID, so the connection can lead to no other.
func (r *registrar) connect(s snapshot, stored lifecycle.Record, needs health.Needs, memo *memo) (remote.PlaneObservation, *health.Fault) {
	s.holdings.Actions = r.errandsOn(s.planeName())
	name, mode := s.planeName(), modeOf(stored, s.holdings)
	if mode == "" {
		r.Connector.RemovePlane(name)
		memo.kubeconfig = parsedKubeconfig{}
		return remote.PlaneObservation{}, nil
	}
	secret := s.source.Bound.Credential
	if secret.Presence == observed.Unreadable {
		// One failed read does not close a working connection.
		secret = r.Management.Source(s.id, stored.Binding).Bound.Credential
	}
	credential, fault := memo.kubeconfig.of(secret)
	if fault != nil {
		r.Connector.RemovePlane(name)
		return remote.PlaneObservation{}, fault
	}

	runner := protocol.Config{Families: stored.Families}
	if needs.Profile != nil {
		runner.EgressURLs = needs.Profile.DefaultEgressProbeURLs
	}
	if len(needs.ObjectStores) == 1 {
		runner.ObjectStoreEndpoint = needs.ObjectStores[0]
	}
	r.Connector.SetPlane(name, connector.Plane{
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
	return r.Connector.Plane(name), nil
}

// parsedKubeconfig saves checking a private key on every pass.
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

// link sums the connection up for the state machine, and claims what a Bootstrapping plane is about to bind.
func (r *registrar) link(s snapshot, stored lifecycle.Record, in health.Input) lifecycle.Link {
	o := in.Observation
	link := lifecycle.Link{
		KubeSystemUID: o.KubeSystemUID,
		Generation:    max(o.SignedGeneration, min(o.PinnedGeneration, maxAdoptedGeneration)),
		Remembered:    o.SignedGeneration,
		Release:       releaseOf(o),
		NotEnrolled:   o.Enrolment.Reason == remote.ReasonGrantUnconfirmed,
	}
	// The pin is the tenant's word, which ends running placements only where a restore makes it plausible.
	if slices.ContainsFunc(s.grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool { return g.Labels[v1alpha1.LabelConfirmAfterRestore] != "" }) {
		link.Remembered = link.Generation
	}
	switch {
	case in.Fault != nil && in.Fault.Certain(), o.Connection.State == remote.Failed && !o.Connection.Reason.Abuse():
		link.State = lifecycle.LinkDown
	case o.Connection.State == remote.Healthy:
		link.State = lifecycle.LinkUp
	}

	if len(s.grants) > 0 && (stored.Phase == "" || stored.Phase == v1alpha1.RegistrationBootstrapping) {
		var wanted types.UID
		switch {
		case stored.Binding == nil:
			wanted = s.source.Chain.Binding.ControlPlane.UID
		case stored.Binding.KubeSystemUID == "":
			wanted = o.KubeSystemUID
		}
		link.Taken = !r.claims.take(s.planeName(), wanted)
	}
	return link
}

func releaseOf(o remote.PlaneObservation) v1alpha1.RemoteRelease {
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
