package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
)

// snapshot is one look at everything about a cluster. Its objects may be shared with the cache.
type snapshot struct {
	cluster
	// plane is nil unless the cluster has one that the registrar manages.
	plane *v1alpha1.ServiceDataPlane
	// other is the record that has the plane's name otherwise: an operator's
	// own, or that of the cluster whose UID a grant has copied.
	other *v1alpha1.ServiceDataPlane

	id        v1alpha1.DataPlaneSource
	source    kubedc.Source
	preflight kubedc.Preflight
	grants    []*v1alpha1.ServiceDataPlaneGrant
	holdings  lifecycle.Holdings
}

func managed(plane *v1alpha1.ServiceDataPlane) bool {
	return slices.Contains(plane.Finalizers, v1alpha1.FinalizerRegistration)
}

// recordOf is the zero Record for no plane.
func recordOf(plane *v1alpha1.ServiceDataPlane) lifecycle.Record {
	if plane == nil {
		return lifecycle.Record{}
	}
	return lifecycle.Record{Registration: plane.Status.Registration, Families: plane.Spec.Families}
}

func (c cluster) owns(plane *v1alpha1.ServiceDataPlane) bool {
	return plane != nil && managed(plane) && clusterOfPlane(plane) == c
}

func (s *snapshot) setPlane(plane *v1alpha1.ServiceDataPlane, memo *memo) {
	s.plane, s.other, memo.planeVersion = nil, plane, ""
	if s.owns(plane) {
		s.plane, s.other, memo.planeVersion = plane, nil, plane.ResourceVersion
		s.id = plane.Spec.Source
	}
}

func (r *registrar) observe(ctx context.Context, c cluster, memo *memo) (snapshot, error) {
	project, presence := r.Management.Project(c.Namespace)
	s := snapshot{
		cluster:   c,
		id:        v1alpha1.DataPlaneSource{Namespace: c.Namespace, ProjectUID: project.UID, Name: c.Name, UID: c.UID},
		preflight: r.Management.Preflight(),
		grants:    c.ownGrants(r.Cache.Grants.By(controller.ByNamespace, c.Namespace)),
	}

	// The connection follows the plane, so an outdated plane could enrol a cluster that has been released.
	plane := r.Cache.Planes.Get("", c.planeName())
	if (c.owns(plane) || memo.planeVersion != "") && !memo.isCurrent(plane) {
		var err error
		if plane, err = readPlane(ctx, r.Client, c); err != nil {
			return s, err
		}
	}
	s.setPlane(plane, memo)
	if s.plane != nil || presence == observed.Present {
		s.source = r.Management.Source(s.id, recordOf(s.plane).Binding)
	}
	if s.plane != nil {
		s.holdings = holdings(r.Cache.Dispositions.By(controller.ByPlane, s.plane.Name), r.Cache.Deployments.By(controller.ByPlane, s.plane.Name))
	}
	return s, nil
}

func (m *memo) isCurrent(plane *v1alpha1.ServiceDataPlane) bool {
	if plane == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(plane.ResourceVersion, m.planeVersion)
	return err == nil && order >= 0
}

// confirmRecords reads the hub's own objects again, without the cache.
func (r *registrar) confirmRecords(ctx context.Context, s snapshot, memo *memo) (snapshot, error) {
	plane, err := readPlane(ctx, r.Client, s.cluster)
	if err != nil {
		return s, err
	}
	s.setPlane(plane, memo)
	if s.plane == nil && s.source.Cluster.Presence == observed.Absent {
		// Nothing can be bound, so stray grants do not cost a list each.
		return s, nil
	}
	if s.grants, err = readGrants(ctx, r.Client, s.cluster); err != nil {
		return s, err
	}
	if err := r.checkBoundGrantReadable(ctx, s); err != nil {
		return s, err
	}
	if s.plane != nil && !recordOf(s.plane).Live() {
		s.holdings, err = r.readHoldings(ctx, s.plane.Name)
	}
	return s, err
}

// checkBoundGrantReadable keeps an unreadable grant, which no list shows, from counting as withdrawn.
func (r *registrar) checkBoundGrantReadable(ctx context.Context, s snapshot) error {
	record := recordOf(s.plane)
	if !record.Live() || record.Grant == nil || slices.ContainsFunc(s.grants, func(g *v1alpha1.ServiceDataPlaneGrant) bool { return g.UID == record.Grant.UID }) {
		return nil
	}
	_, err := r.Client.ServicesV1alpha1().ServiceDataPlaneGrants(s.Namespace).Get(ctx, record.Grant.Name, metav1.GetOptions{})
	return apiresult.IgnoreNotFound(err)
}

// confirmSource reads the management cluster again, without the cache. It comes
// after the grants, so that the opt-in is seen as it was no earlier than they were.
func (r *registrar) confirmSource(ctx context.Context, s *snapshot) error {
	// Time is kept for the write, in case the management cluster hangs.
	ctx, cancel := context.WithTimeout(ctx, 2*recheck)
	defer cancel()
	record := recordOf(s.plane)
	var sourceErr, preflightErr error
	if s.id.ProjectUID != "" {
		s.source, sourceErr = r.Management.ReadSource(ctx, s.id, record.Binding)
	}
	if r.Enabled && s.preflight.Holds() && s.source.Cluster.Value.OptIn == kubedc.OptInEnabled && !s.pastGate() {
		s.preflight, preflightErr = r.Management.ReadPreflight(ctx)
	}
	return errors.Join(sourceErr, preflightErr)
}

// pastGate is true of a live registration with every label in place. The preflight decides nothing about it.
func (s snapshot) pastGate() bool {
	record := recordOf(s.plane)
	families := slices.Concat(record.Families, s.source.Cluster.Value.Families, s.holdings.Families)
	return record.Live() && record.Grant != nil &&
		!slices.ContainsFunc(families, func(family string) bool { return !slices.Contains(s.source.Chain.Selected, family) })
}

// readPlane returns nil if nothing has the name of the cluster's plane.
func readPlane(ctx context.Context, client versioned.Interface, c cluster) (*v1alpha1.ServiceDataPlane, error) {
	if len(validation.IsDNS1123Subdomain(c.planeName())) > 0 {
		return nil, nil
	}
	plane, err := client.ServicesV1alpha1().ServiceDataPlanes().Get(ctx, c.planeName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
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

func (r *registrar) readHoldings(ctx context.Context, plane string) (lifecycle.Holdings, error) {
	options := metav1.ListOptions{LabelSelector: labels.Set{v1alpha1.LabelDataPlane: plane}.String()}
	dispositions, err := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace).List(ctx, options)
	if err != nil {
		return lifecycle.Holdings{}, fmt.Errorf("reading the dispositions: %w", err)
	}
	deployments, err := r.Client.ServicesV1alpha1().ServiceDeployments(r.HubNamespace).List(ctx, options)
	if err != nil {
		return lifecycle.Holdings{}, fmt.Errorf("reading the deployments: %w", err)
	}
	return holdings(apiresult.Pointers(dispositions.Items), apiresult.Pointers(deployments.Items)), nil
}

func holdings(dispositions []*v1alpha1.ServiceDisposition, deployments []*v1alpha1.ServiceDeployment) lifecycle.Holdings {
	h := lifecycle.Holdings{Deployments: len(deployments)}
	listed := sets.New[string]()
	for _, disposition := range dispositions {
		listed.Insert(disposition.Name)
		switch status := disposition.Status; {
		case status.Outcome == v1alpha1.OutcomeActive || status.Outcome == "":
			h.Active++
		case status.Unresolved():
			h.Unresolved++
		}
	}
	for _, deployment := range deployments {
		// Only an Active placement has a deployment, so this one's disposition is unreadable.
		if !listed.Has(deployment.Name) {
			h.Active++
		}
		if family := deployment.Spec.Catalog.Class.Family; !slices.Contains(h.Families, family) {
			h.Families = append(h.Families, family)
		}
	}
	return h
}
