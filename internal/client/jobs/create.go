package jobs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxNameLength is the hub's limit on the name of a service.
const maxNameLength = 50

// CreateRequest asks for a new service. What it leaves empty comes from the plan.
type CreateRequest struct {
	Name string
	// Plan may be left out if only one is published, and Cluster if only one can run the service.
	Plan, Cluster string
	Size
	// Parameters are typed values, by their dotted names.
	Parameters     map[string]string
	DeletionPolicy v1alpha1.DeletionPolicy
	Protect        bool
}

// Create works out a new service.
func (p Project) Create(ctx context.Context, r CreateRequest) (*Job, error) {
	offering, err := p.chooseOffering(ctx, r.Plan)
	if err != nil {
		return nil, err
	}
	size, sizeErr := r.parse()
	parameters, parametersErr := setParameters(nil, offering, r.Parameters)
	if err := errors.Join(checkServiceName("name", r.Name), sizeErr, parametersErr); err != nil {
		return nil, err
	}
	service := p.newService(r.Name, offering, r.Cluster)
	spec := &service.Spec
	spec.Topology, spec.Compute, spec.Storage = size.parts()
	spec.Parameters, spec.DeletionPolicy, spec.DeletionProtection = parameters, r.DeletionPolicy, r.Protect
	return &Job{
		Title:   fmt.Sprintf("Create %s on plan %s", r.Name, offering.Name),
		Steps:   []Step{p.createService(service, new(types.UID))},
		Outcome: fmt.Sprintf("Service %s is ready. To give an application its credentials: kubectl dataplane service bind %[1]s -n %s --to NAMESPACE", r.Name, p.Name),
	}, nil
}

func checkServiceName(input, name string) error {
	if len(name) > maxNameLength || len(validation.IsDNS1035Label(name)) > 0 {
		return BadInput(input, "must start with a letter, end with a letter or digit, and have at most %d lower-case letters, digits and dashes", maxNameLength)
	}
	return nil
}

func (p Project) chooseOffering(ctx context.Context, plan string) (*v1alpha1.ServiceOffering, error) {
	offerings, err := p.Offerings(ctx)
	if err != nil {
		return nil, err
	}
	for _, offering := range offerings {
		if offering.Name == plan || plan == "" && len(offerings) == 1 {
			return &offering, nil
		}
	}
	if len(offerings) == 0 {
		return nil, failure("no plan is published").withFix("Ask a platform operator to publish one.")
	}
	return nil, BadInput("plan", "must be one of %s", List(namesOf(offerings, func(o v1alpha1.ServiceOffering) string { return o.Name })))
}

func (p Project) newService(name string, offering *v1alpha1.ServiceOffering, cluster string) *Service {
	return &Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: name},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef: v1alpha1.NameReference{Name: offering.Spec.Class}, PlanRef: v1alpha1.NameReference{Name: offering.Name}, Placement: placementOn(cluster),
		},
	}
}

func placementOn(cluster string) v1alpha1.Placement {
	if cluster = strings.TrimSpace(cluster); cluster == "" {
		return v1alpha1.Placement{}
	}
	return v1alpha1.Placement{ClusterRef: &v1alpha1.NameReference{Name: cluster}}
}

// createService returns a step that sets uid when it has created the service.
func (p Project) createService(service *Service, uid *types.UID) Step {
	services := p.Hub.ManagedServices(p.Name)
	return Step{
		Object: "managedservice/" + service.Name, Verb: "created", manifest: service, predicts: everyWarning, await: p.awaitReady(service.Name, uid),
		try: func(ctx context.Context, forecast *Forecast) error {
			predicted, err := services.Create(ctx, service, createOptions([]string{metav1.DryRunAll}))
			if err != nil {
				return err
			}
			if placed := Condition(predicted.Status.Conditions, v1alpha1.ConditionPlaced); placed.Status == metav1.ConditionTrue {
				forecast.Placement = placed.Message
			}
			return nil
		},
		write: func(ctx context.Context, dryRun []string) error {
			created, err := services.Create(ctx, service, createOptions(dryRun))
			if err == nil {
				*uid = created.UID
			}
			return err
		},
	}
}
