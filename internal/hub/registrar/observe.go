package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// observedState is everything that decide knows about a cluster. Its objects may be shared with the cache.
type observedState struct {
	cluster
	// plane is nil unless the cluster has one that the registrar manages.
	plane *v1alpha1.ServiceDataPlane
	// other is set instead if a different plane has the name. Either an operator
	// created that plane, or it belongs to a cluster whose UID a grant has copied.
	other *v1alpha1.ServiceDataPlane

	id         v1alpha1.DataPlaneSource
	source     kubedc.Source
	grants     []*v1alpha1.ServiceDataPlaneGrant
	placements lifecycle.Placements
	catalog    catalog
	connection connectionState
	inventory  inventoryState
	// enabled is the flag --registrar.
	enabled   bool
	preflight kubedc.Preflight
}

// ownsPlaneName is false if the plane of that name, and so its connection and its claims, belong to another cluster.
func (s observedState) ownsPlaneName() bool {
	return s.other == nil || clusterOfPlane(s.other) == s.cluster
}

func managed(plane *v1alpha1.ServiceDataPlane) bool {
	return slices.Contains(plane.Finalizers, v1alpha1.FinalizerRegistration)
}

// recordOf returns the zero Record for a nil plane.
func recordOf(plane *v1alpha1.ServiceDataPlane) lifecycle.Record {
	if plane == nil {
		return lifecycle.Record{}
	}
	return lifecycle.Record{Registration: plane.Status.Registration, Families: plane.Spec.Families}
}

func (c cluster) owns(plane *v1alpha1.ServiceDataPlane) bool {
	return plane != nil && managed(plane) && clusterOfPlane(plane) == c
}

func (s *observedState) setPlane(plane *v1alpha1.ServiceDataPlane, local *localState) {
	s.plane, s.other, local.planeVersion = nil, plane, ""
	if s.owns(plane) {
		s.plane, s.other, local.planeVersion = plane, nil, plane.ResourceVersion
		s.id = plane.Spec.Source
	}
}

// observe reads from the caches.
func (r *registrar) observe(ctx context.Context, c cluster, local *localState) (observedState, error) {
	project, presence := r.Management.Project(c.Namespace)
	s := observedState{
		cluster:   c,
		id:        v1alpha1.DataPlaneSource{Namespace: c.Namespace, ProjectUID: project.UID, Name: c.Name, UID: c.UID},
		enabled:   r.Enabled,
		preflight: r.Management.Preflight(),
		catalog:   r.observeCatalog(),
		grants:    c.ownGrants(r.Cache.Grants.By(controller.ByCluster, string(c.UID))),
	}

	// The cached plane may be older than this leader's last write. Connecting by it could
	// enrol a cluster again after its remote release, so such a plane is read uncached.
	plane := r.Cache.Planes.Get("", c.planeName())
	if (c.owns(plane) || local.planeVersion != "") && !local.isCurrent(plane) {
		var err error
		if plane, err = readPlane(ctx, r.Client, c); err != nil {
			return s, err
		}
	}
	s.setPlane(plane, local)
	if s.plane != nil || presence == observed.Present {
		s.source = r.Management.Source(s.id, recordOf(s.plane).Binding)
	}
	if s.plane != nil {
		s.placements = countPlacements(r.Cache.Dispositions.By(controller.ByPlane, s.plane.Name), r.Cache.Deployments.By(controller.ByPlane, s.plane.Name))
	}
	return s, nil
}

func (l *localState) isCurrent(plane *v1alpha1.ServiceDataPlane) bool {
	if plane == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(plane.ResourceVersion, l.planeVersion)
	return err == nil && order >= 0
}

// confirmRecords reads the hub's own objects again, without the cache.
func (r *registrar) confirmRecords(ctx context.Context, s observedState, local *localState) (observedState, error) {
	plane, err := readPlane(ctx, r.Client, s.cluster)
	if err != nil {
		return s, err
	}
	s.setPlane(plane, local)
	if s.plane == nil && s.source.Cluster.Presence == observed.Absent {
		// Nothing can be bound. Returning here spares a list for each grant that names no existing cluster.
		return s, nil
	}
	if s.grants, err = readGrants(ctx, r.Client, s.cluster); err != nil {
		return s, err
	}
	if err := r.checkBoundGrantReadable(ctx, s); err != nil {
		return s, err
	}
	if s.plane != nil && !recordOf(s.plane).Live() {
		s.placements, err = r.readPlacements(ctx, s.plane.Name)
	}
	return s, err
}

// checkBoundGrantReadable fails if the bound grant is stored but cannot be decoded.
// Lists leave such a grant out, so it would otherwise count as withdrawn.
func (r *registrar) checkBoundGrantReadable(ctx context.Context, s observedState) error {
	record := recordOf(s.plane)
	if !record.Live() || record.Grant == nil || slices.ContainsFunc(s.grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool { return g.UID == record.Grant.UID }) {
		return nil
	}
	_, err := r.Client.ServicesV1alpha1().ServiceDataPlaneGrants(s.Namespace).Get(ctx, record.Grant.Name, metav1.GetOptions{})
	return apiresult.IgnoreNotFound(err)
}

// confirmSource reads the management cluster again, without the cache. It must follow
// confirmRecords, so that a new grant is never judged against an older opt-in.
func (r *registrar) confirmSource(ctx context.Context, s *observedState, removesLabel bool) error {
	// The timeout leaves time for the writes if the management cluster hangs.
	ctx, cancel := context.WithTimeout(ctx, 2*recheckInterval)
	defer cancel()
	record := recordOf(s.plane)
	var sourceErr, preflightErr error
	if s.id.ProjectUID != "" {
		s.source, sourceErr = r.Management.ReadSource(ctx, s.id, record.Binding)
	}
	if s.enabled && s.preflight.Holds() && (removesLabel || s.source.Cluster.Value.OptIn == kubedc.OptInEnabled && !s.needsNoPreflight()) {
		s.preflight, preflightErr = r.Management.ReadPreflight(ctx)
	}
	return errors.Join(sourceErr, preflightErr)
}

// needsNoPreflight is true of a live registration that has all its family labels. The preflight cannot change its outcome.
func (s observedState) needsNoPreflight() bool {
	record := recordOf(s.plane)
	families := slices.Concat(record.Families, s.source.Cluster.Value.Families, s.placements.Families)
	return record.Live() && record.Grant != nil &&
		!slices.ContainsFunc(families, func(family string) bool { return !slices.Contains(s.source.Chain.Selected, family) })
}

// readPlane returns nil if nothing has the name of the cluster's plane.
func readPlane(ctx context.Context, client versioned.Interface, c cluster) (*v1alpha1.ServiceDataPlane, error) {
	if len(validation.IsDNS1123Subdomain(c.planeName())) > 0 {
		return nil, nil
	}
	plane, err := apiresult.Found(client.ServicesV1alpha1().ServiceDataPlanes().Get(ctx, c.planeName(), metav1.GetOptions{}))
	if err != nil {
		return nil, fmt.Errorf("reading the plane: %w", err)
	}
	return plane, nil
}

func readGrants(ctx context.Context, client versioned.Interface, c cluster) ([]*v1alpha1.ServiceDataPlaneGrant, error) {
	list, err := client.ServicesV1alpha1().ServiceDataPlaneGrants(c.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.kdcCluster.name", c.Name).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("reading the grants: %w", err)
	}
	return c.ownGrants(apiresult.Pointers(list.Items)), nil
}

func (c cluster) ownGrants(grants []*v1alpha1.ServiceDataPlaneGrant) []*v1alpha1.ServiceDataPlaneGrant {
	return slices.DeleteFunc(grants, func(grant *v1alpha1.ServiceDataPlaneGrant) bool { return clusterOfGrant(grant) != c })
}

func (r *registrar) readPlacements(ctx context.Context, plane string) (lifecycle.Placements, error) {
	options := metav1.ListOptions{LabelSelector: labels.Set{v1alpha1.LabelDataPlane: plane}.String()}
	dispositions, err := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace).List(ctx, options)
	if err != nil {
		return lifecycle.Placements{}, fmt.Errorf("reading the dispositions: %w", err)
	}
	deployments, err := r.Client.ServicesV1alpha1().ServiceDeployments(r.HubNamespace).List(ctx, options)
	if err != nil {
		return lifecycle.Placements{}, fmt.Errorf("reading the deployments: %w", err)
	}
	return countPlacements(apiresult.Pointers(dispositions.Items), apiresult.Pointers(deployments.Items)), nil
}

func countPlacements(dispositions []*v1alpha1.ServiceDisposition, deployments []*v1alpha1.ServiceDeployment) lifecycle.Placements {
	counts := lifecycle.Placements{Deployments: len(deployments)}
	listed := sets.New[string]()
	for _, disposition := range dispositions {
		listed.Insert(disposition.Name)
		switch status := disposition.Status; {
		case status.Outcome == v1alpha1.OutcomeActive || status.Outcome == "":
			counts.Active++
		case status.Unresolved():
			counts.Unresolved++
		}
	}
	for _, deployment := range deployments {
		// Only an Active placement has a deployment. Its disposition is not listed only if it cannot be decoded.
		if !listed.Has(deployment.Name) {
			counts.Active++
		}
		if family := deployment.Spec.Catalog.Class.Family; !slices.Contains(counts.Families, family) {
			counts.Families = append(counts.Families, family)
		}
	}
	return counts
}
