package placement

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type plane = v1alpha1.ServiceDataPlane

func choosePlane(in Input, pinned v1alpha1.PinnedCatalog) (*plane, *refusal.Refusal) {
	asked := in.Service.Spec.Placement
	var chosen *plane
	var refused *refusal.Refusal
	switch {
	case asked.ClusterRef != nil:
		chosen, refused = planeOfCluster(in, asked.ClusterRef.Name)
	case asked.DataPlaneRef != nil:
		chosen, refused = planeNamed(in, asked.DataPlaneRef.Name)
	default:
		return onlyEligiblePlane(in, pinned)
	}
	if refused != nil {
		return nil, refused
	}
	return chosen, cmp.Or(eligible(chosen, asked, pinned), in.notPaused(chosen))
}

func (in Input) find(matches func(*plane) bool) *plane {
	if i := slices.IndexFunc(in.Planes, matches); i >= 0 {
		return in.Planes[i]
	}
	return nil
}

func planeOfCluster(in Input, name string) (*plane, *refusal.Refusal) {
	switch in.Cluster {
	case observed.Absent:
		return nil, refusal.New(v1alpha1.ReasonClusterNotFound, "The Project has no KdcCluster %s. Create it, or name another.", name)
	case observed.Unreadable:
		return nil, refusal.New(v1alpha1.ReasonClusterNotEligible, "The hub cannot read the KdcCluster %s now, and will try again.", name)
	case observed.Present:
	}

	granted := func(p *plane) bool { return p.Spec.Source.Name == name && p.Status.Registration.Grant != nil }
	if current := in.find(func(p *plane) bool { return granted(p) && p.Spec.Source.UID == in.ClusterUID }); current != nil {
		return current, nil
	}
	if in.find(granted) != nil {
		return nil, refusal.New(v1alpha1.ReasonClusterIncarnationChanged,
			"Cluster %s was created anew since it was registered. A Project admin must grant it again, with its new UID.", name)
	}
	return nil, refusal.New(v1alpha1.ReasonClusterNotRegistered,
		"Cluster %s is not registered. A Project admin must create a ServiceDataPlaneGrant for it, and annotate it with %s=%s and %s.",
		name, v1alpha1.AnnotationDataPlane, v1alpha1.Enabled, v1alpha1.AnnotationFamilies)
}

// planeNamed sees only the Project's planes, so another Project's reads as missing.
func planeNamed(in Input, name string) (*plane, *refusal.Refusal) {
	if named := in.find(func(p *plane) bool { return p.Name == name }); named != nil {
		return named, nil
	}
	return nil, refusal.New(v1alpha1.ReasonNoQualifiedDataPlane, "The Project has no data plane %s. See: kubectl get dataplanes", name)
}

// onlyEligiblePlane does not guess between clusters: where data lives is the tenant's choice.
func onlyEligiblePlane(in Input, pinned v1alpha1.PinnedCatalog) (*plane, *refusal.Refusal) {
	var chosen *plane
	var clusters, paused []string
	for _, candidate := range in.Planes {
		switch {
		case eligible(candidate, in.Service.Spec.Placement, pinned) != nil:
		case in.notPaused(candidate) != nil:
			paused = append(paused, candidate.Spec.Source.Name)
		default:
			chosen, clusters = candidate, append(clusters, candidate.Spec.Source.Name)
		}
	}
	switch len(clusters) {
	case 0:
		if len(paused) > 0 {
			return nil, refusal.New(v1alpha1.ReasonNoQualifiedDataPlane, pausedMessage, slices.Min(paused))
		}
		return nil, refusal.New(v1alpha1.ReasonNoQualifiedDataPlane,
			"No cluster of the Project accepts %s services now. See: kubectl get dataplanes", pinned.Class.Family)
	case 1:
		return chosen, nil
	default:
		slices.Sort(clusters)
		return nil, refusal.New(v1alpha1.ReasonClusterAmbiguous,
			"Several clusters could run the service (%s). Name one in spec.placement.clusterRef.",
			strings.Join(clusters[:min(len(clusters), 10)], ", "))
	}
}

const pausedMessage = "An operator has paused new services on cluster %s. This one waits until the pause ends. Ask an operator, or use another cluster."

// notPaused lets a scratch service through: it belongs to an operation of a service that runs already.
func (in Input) notPaused(p *plane) *refusal.Refusal {
	return refusal.Unless(!p.Spec.Paused() || in.Service.Spec.Scratch(), v1alpha1.ReasonClusterNotEligible, pausedMessage, p.Spec.Source.Name)
}

func eligible(p *plane, asked v1alpha1.Placement, pinned v1alpha1.PinnedCatalog) *refusal.Refusal {
	notEligible := func(problem string) *refusal.Refusal {
		return refusal.New(v1alpha1.ReasonClusterNotEligible, "Cluster %s %s. See: kubectl get dataplane %s -o yaml", p.Spec.Source.Name, problem, p.Name)
	}
	registration, family := p.Status.Registration, pinned.Class.Family
	missing := slices.IndexFunc(pinned.Plan.RequiredCapabilities, func(c string) bool { return !slices.Contains(p.Status.Capabilities, c) })

	switch {
	case registration.Phase != v1alpha1.RegistrationActive || registration.Binding == nil || p.DeletionTimestamp != nil:
		return notEligible("is not Active")
	case !slices.Contains(p.Spec.Families, family):
		return refusal.New(v1alpha1.ReasonFamilyNotQualified, "Cluster %s does not serve %s. Both its grant and its annotation %s must list that family.",
			p.Spec.Source.Name, family, v1alpha1.AnnotationFamilies)
	case !p.Status.Ready:
		return notEligible("fails a health check")
	case !slices.Contains(p.Status.ReadyFamilies, family):
		return refusal.New(v1alpha1.ReasonFamilyNotQualified, "Cluster %s fails a check of the family %s. See: kubectl get dataplane %s -o yaml",
			p.Spec.Source.Name, family, p.Name)
	case missing >= 0:
		return notEligible("lacks the capability " + pinned.Plan.RequiredCapabilities[missing])
	case !matches(asked.SiteSelector, p.Labels):
		return notEligible("does not match spec.placement.siteSelector")
	default:
		return nil
	}
}

func matches(site *metav1.LabelSelector, planeLabels labels.Set) bool {
	if site == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(site)
	return err == nil && selector.Matches(planeLabels)
}
