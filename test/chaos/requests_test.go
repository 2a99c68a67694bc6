package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	services "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/chaos/history"
)

// serviceNames is small, so that new services meet the names of old ones.
const serviceNames = 10

var errNothingToDo = errors.New("nothing to do")

// request makes one random request. Any may fail; only those that succeed are counted.
func (t *tenant) request(ctx context.Context) {
	type request struct {
		name   string
		weight int
		send   func(context.Context) error
	}
	var urn []request
	for _, r := range []request{
		{"create services", 44, t.createServices},
		{"edit a service", 20, t.editService},
		{"edit a size", 14, t.editSize},
		{"operate", 110, t.operate},
		{"approve", 40, t.approve},
		{"cancel", 3, t.cancel},
		{"delete a database", 3, t.deleteDatabase},
		{"delete a service", 40, t.deleteService},
		{"delete a retained namespace", 16, t.deleteRetainedNamespace},
		{"adopt", 24, t.adopt},
		{"resolve", 12, t.resolve},
		{"grant", 24, t.consent},
		{"withdraw", 3, t.withdraw},
		{"declare lost", 1, func(ctx context.Context) error { return t.declareLost(ctx, "chaos") }},
		{"readOtherProject", 4, t.readOtherProject},
	} {
		urn = append(urn, slices.Repeat([]request{r}, r.weight)...)
	}
	if r := pick(t.dice, urn...); withShortTimeout(ctx, r.send) == nil {
		t.requests.add(r.name)
	}
}

func (t *tenant) route() services.ServicesV1alpha1Interface { return pick(t.dice, t.routes...) }

func (t *tenant) anyName() string { return fmt.Sprint("db-", t.dice.IntN(serviceNames)) }

func (t *tenant) newService(name, plan string) *v1alpha1.ManagedService {
	return &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.AnnotationConfirmDelete: name}},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef:       v1alpha1.NameReference{Name: "postgresql"},
			PlanRef:        v1alpha1.NameReference{Name: plan},
			Placement:      v1alpha1.Placement{ClusterRef: &v1alpha1.NameReference{Name: clusterName}},
			DeletionPolicy: pick(t.dice, v1alpha1.DeletionRetain, v1alpha1.DeletionDelete, v1alpha1.DeletionSnapshotAndDelete),
		},
	}
}

// createServices sends several at once, which then compete for the same room.
func (t *tenant) createServices(ctx context.Context) error {
	errs := make([]error, 1+t.dice.IntN(4))
	var sending sync.WaitGroup
	for i := range errs {
		client, service := t.route().ManagedServices(t.project), t.newService(t.anyName(), pick(t.dice, devPlan, devPlan, haPlan))
		service.Spec.Compute = &v1alpha1.Compute{CPU: t.anyCPU()}
		sending.Go(func() {
			if service, errs[i] = client.Create(ctx, service, metav1.CreateOptions{}); errs[i] == nil {
				t.history.Created(service)
			}
		})
	}
	sending.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errs[0]
}

func (t *tenant) anyService(ctx context.Context) (*v1alpha1.ManagedService, error) {
	list, err := t.route().ManagedServices(t.project).List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return nil, errors.Join(err, errNothingToDo)
	}
	return new(pick(t.dice, list.Items...)), nil
}

func (t *tenant) editService(ctx context.Context) error {
	service, err := t.anyService(ctx)
	if err != nil || service.DeletionTimestamp != nil {
		return errors.Join(err, errNothingToDo)
	}
	edits, _ := strconv.Atoi(service.Annotations[history.EditsAnnotation]) // Without the annotation there were none.
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, history.EditsAnnotation, strconv.Itoa(edits+1))
	// A service that a restore has made lacks this.
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, v1alpha1.AnnotationConfirmDelete, service.Name)
	if service, err = t.route().ManagedServices(t.project).Update(ctx, service, metav1.UpdateOptions{}); err == nil {
		t.history.Acknowledged(service)
	}
	return err
}

func (t *tenant) deleteService(ctx context.Context) error {
	service, err := t.anyService(ctx)
	if err != nil {
		return err
	}
	return t.delete(ctx, service)
}

func (t *tenant) delete(ctx context.Context, service *v1alpha1.ManagedService) error {
	t.history.Deleting(service.UID)
	if service.Spec.DeletionPolicy != v1alpha1.DeletionRetain {
		t.history.Allow(history.Destruction, service.UID)
	}
	return t.route().ManagedServices(t.project).Delete(ctx, service.Name, *metav1.NewPreconditionDeleteOptions(string(service.UID)))
}

func (t *tenant) anyUnresolved(ctx context.Context) (*v1alpha1.Disposition, error) {
	list, err := t.route().Dispositions(t.project).List(ctx, metav1.ListOptions{FieldSelector: "status.outcome!=Active"})
	if err != nil {
		return nil, err
	}
	held := slices.DeleteFunc(list.Items, func(d v1alpha1.Disposition) bool { return !d.Status.Held })
	if len(held) == 0 {
		return nil, errNothingToDo
	}
	return new(pick(t.dice, held...)), nil
}

func (t *tenant) deleteRetainedNamespace(ctx context.Context) error {
	d, err := t.anyUnresolved(ctx)
	if err != nil {
		return err
	}
	namespace, err := t.inside.CoreV1().Namespaces().Get(ctx, d.Spec.InstanceNamespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	t.history.Allow(history.NamespaceDeletion, types.UID(namespace.Labels[protocol.InstanceLabel]))
	return t.inside.CoreV1().Namespaces().Delete(ctx, d.Spec.InstanceNamespace, metav1.DeleteOptions{})
}

// adopt creates a service that asks for a retained instance. It first deletes any other that has the name.
func (t *tenant) adopt(ctx context.Context) error {
	d, err := t.anyUnresolved(ctx)
	if err != nil {
		return err
	}
	name, client := d.Spec.Service.Name, t.route().ManagedServices(t.project)
	if namesake, err := client.Get(ctx, name, metav1.GetOptions{}); err == nil {
		if namesake.Annotations[v1alpha1.AnnotationAdopt] == d.Name || t.delete(ctx, namesake) != nil {
			return errNothingToDo
		}
	}
	t.history.Allow(history.Adoption, d.Spec.Service.UID)
	service := t.newService(name, d.Spec.Plan)
	service.Annotations[v1alpha1.AnnotationAdopt] = d.Name
	if service, err = client.Create(ctx, service, metav1.CreateOptions{}); err == nil {
		t.history.Created(service)
	}
	return err
}

func (t *tenant) resolve(ctx context.Context) error {
	d, err := t.anyUnresolved(ctx)
	if err != nil {
		return err
	}
	t.history.Allow(history.Resolution, d.Spec.Service.UID)
	patch := []byte(`{"status":{"resolution":{"kind":"AcceptedUnresolved","actor":"operator","reason":"chaos"}}}`)
	resolved, err := t.hub.ServiceDispositions(sandbox.HubNamespace).Patch(ctx, d.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil {
		t.history.Acknowledged(resolved)
	}
	return err
}

// consent does what is missing for the cluster to be registered.
func (t *tenant) consent(ctx context.Context) error {
	if err := t.optIn(ctx, "enabled"); err != nil {
		return err
	}
	if err := t.declareLost(ctx, ""); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	usable, err := t.deleteGrants(ctx, func(grant v1alpha1.ServiceDataPlaneGrant) bool {
		return grant.Spec.KdcCluster.UID != t.cluster.UID || grant.DeletionTimestamp != nil ||
			grant.Status.Phase == v1alpha1.GrantConsumed || grant.Status.Phase == v1alpha1.GrantRefused
	})
	if err != nil || usable > 0 {
		return errors.Join(err, errNothingToDo)
	}
	grant, err := t.route().ServiceDataPlaneGrants(t.project).Create(ctx, &v1alpha1.ServiceDataPlaneGrant{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "grant-"},
		Spec: v1alpha1.ServiceDataPlaneGrantSpec{
			KdcCluster: v1alpha1.Incarnation{Name: clusterName, UID: t.cluster.UID},
			Families:   []string{"postgresql"},
			Disclosure: v1alpha1.DisclosureProjectCredentials,
		},
	}, metav1.CreateOptions{})
	if err == nil {
		t.history.Created(grant)
	}
	return err
}

func (t *tenant) withdraw(ctx context.Context) error {
	if t.dice.oneIn(2) {
		return t.optIn(ctx, nil)
	}
	_, err := t.deleteGrants(ctx, func(v1alpha1.ServiceDataPlaneGrant) bool { return true })
	return err
}

// optIn removes the annotation if value is nil.
func (t *tenant) optIn(ctx context.Context, value any) error {
	return t.objects.Merge(ctx, sandbox.NewKdcCluster(t.project, clusterName), kube.Fields{"metadata": kube.Fields{
		"annotations": kube.Fields{v1alpha1.AnnotationDataPlane: value, v1alpha1.AnnotationFamilies: "postgresql"},
	}})
}

func (t *tenant) deleteGrants(ctx context.Context, unwanted func(v1alpha1.ServiceDataPlaneGrant) bool) (left int, err error) {
	grants := t.route().ServiceDataPlaneGrants(t.project)
	list, err := grants.List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	for _, grant := range list.Items {
		if !unwanted(grant) {
			left++
			continue
		}
		t.history.Deleting(grant.UID)
		if err := grants.Delete(ctx, grant.Name, metav1.DeleteOptions{}); err != nil {
			return 0, err
		}
	}
	return left, nil
}

// declareLost with an empty reason takes the declaration back.
func (t *tenant) declareLost(ctx context.Context, reason string) error {
	patch := fmt.Appendf(nil, `{"spec":{"declareLost":%q}}`, reason)
	plane, err := t.hub.ServiceDataPlanes().Patch(ctx, t.planeName(), types.MergePatchType, patch, metav1.PatchOptions{})
	if err == nil {
		t.history.Acknowledged(plane)
	}
	return err
}

// readOtherProject asks for another Project's plane, by its name and by its namespace.
func (t *tenant) readOtherProject(ctx context.Context) error {
	others, err := t.hub.ServiceDataPlanes().List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelSourceNamespace + "!=" + t.project})
	if err != nil || len(others.Items) == 0 {
		return errors.Join(err, errNothingToDo)
	}
	other := pick(t.dice, others.Items...)
	for _, namespace := range []string{t.project, other.Spec.Source.Namespace} {
		switch _, err := t.route().DataPlanes(namespace).Get(ctx, other.Name, metav1.GetOptions{}); {
		case err == nil:
			t.history.Report(history.ProjectsAreApart, "the admin of %s read %s in %s", t.project, other.Name, namespace)
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			return err
		}
	}
	return nil
}
