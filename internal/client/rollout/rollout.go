// Package rollout moves a fleet's services to their plans' current editions and newest minor versions,
// through the public API. It reads and writes; the package rules decides. It prints nothing.
package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/client/rollout/rules"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// Job is one run of a rollout.
type Job struct {
	Hub          typed.ServicesV1alpha1Interface
	FieldManager string
	// Project is empty for all.
	Project string
	Options rules.Options

	// Moves are those that Survey has found, and that Advance makes.
	Moves []rules.Move
	// Stopped says why nothing more may start. Advance sets it, and so may the caller.
	Stopped error
}

// Read lists the operations before the services, so that a service is never older than the result of its operation.
func (j *Job) Read(ctx context.Context) (rules.Fleet, error) {
	f := rules.Fleet{
		Plans: map[string]*v1alpha1.ManagedServicePlan{}, Classes: map[string]*v1alpha1.ManagedServiceClass{},
		Services: map[types.UID]*v1alpha1.ManagedService{}, Operations: map[types.UID][]*v1alpha1.ServiceOperation{}, Now: time.Now(),
	}
	operations, err := j.Hub.ServiceOperations(j.Project).List(ctx, metav1.ListOptions{LabelSelector: rules.Key})
	if err != nil {
		return f, err
	}
	services, err := j.Hub.ManagedServices(j.Project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return f, err
	}
	plans, err := j.Hub.ManagedServicePlans().List(ctx, metav1.ListOptions{})
	if err != nil {
		return f, err
	}
	classes, err := j.Hub.ManagedServiceClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return f, err
	}
	for i, s := range services.Items {
		f.Services[s.UID] = &services.Items[i]
	}
	for i, o := range operations.Items {
		// A Project can write any UID into its own operations.
		if s := f.Services[o.Spec.ServiceUID]; s != nil && s.Namespace == o.Namespace {
			f.Operations[s.UID] = append(f.Operations[s.UID], &operations.Items[i])
		}
	}
	for i, plan := range plans.Items {
		f.Plans[plan.Name] = &plans.Items[i]
	}
	for i, class := range classes.Items {
		f.Classes[class.Name] = &classes.Items[i]
	}
	return f, nil
}

// Survey sets the job's moves, and returns the number of services that need none.
func (j *Job) Survey(f rules.Fleet) (current int) {
	j.Moves, current = rules.Survey(f, j.Options)
	return current
}

// Pending reports whether Advance has anything to write, to wait for or to report.
func (j *Job) Pending(f rules.Fleet) bool {
	if j.Stopped != nil {
		return rules.Stop(j.Moves, f, j.Options).Writes()
	}
	round := rules.Standing(j.Moves, f, j.Options)
	return round.Writes() || round.Count(rules.Done, rules.Skipped) < len(round)
}

// Advance reads the fleet, and makes the writes that are due. Call it until the round is Idle with nothing Waiting,
// or until the job is Stopped and a round has no writes. After an error it can be called again.
func (j *Job) Advance(ctx context.Context) (rules.Round, error) {
	f, err := j.Read(ctx)
	if err != nil {
		return nil, err
	}
	round := j.decide(f)
	var errs []error
	for i, step := range round {
		move := &j.Moves[i]
		if step.State == rules.Skipped {
			move.Skip = step.Detail
		}
		switch err := j.write(ctx, f.Services[move.UID], f.Writes(*move, step.Action)); {
		case err == nil, apierrors.IsConflict(err), apierrors.IsNotFound(err):
			// After a conflict, the next round decides from what has changed.
		case j.Stopped == nil && move.Skip == "" && atProjectsLimit(err):
			move.Skip = "its Project cannot store the request: " + err.Error()
		case j.Stopped == nil && refused(err):
			j.Stopped = fmt.Errorf("%s: %w", move.Name(), err)
			return round, nil
		case j.Stopped == nil:
			return round, err
		default:
			// The other services must be called off all the same.
			errs = append(errs, fmt.Errorf("calling off %s: %w", move.Name(), err))
		}
	}
	return round, errors.Join(errs...)
}

func (j *Job) decide(f rules.Fleet) rules.Round {
	for _, move := range j.Moves {
		if j.Stopped == nil && move.Skip == "" && f.Edition(move.Plan) != move.Edition {
			j.Stopped = fmt.Errorf("the plan %s or its class has changed since the preview", move.Plan)
		}
	}
	if j.Stopped != nil {
		return rules.Stop(j.Moves, f, j.Options)
	}
	round := rules.Decide(j.Moves, f, j.Options)
	for i, step := range round {
		if j.Stopped == nil && step.State == rules.Failed {
			j.Stopped = fmt.Errorf("%s has failed", j.Moves[i].Name())
		}
	}
	return round
}

func (j *Job) write(ctx context.Context, service *v1alpha1.ManagedService, w rules.Writes) error {
	options, disowned := metav1.PatchOptions{FieldManager: j.FieldManager}, map[string]string{rules.Key: ""}
	for _, o := range w.Disown {
		if _, err := j.Hub.ServiceOperations(o.Namespace).Patch(ctx, o.Name, types.MergePatchType, patch(o, disowned, nil), options); err != nil {
			return err
		}
	}
	for _, o := range w.Cancel {
		cancel := patch(o, disowned, map[string]string{v1alpha1.AnnotationCancel: "true"})
		if _, err := j.Hub.ServiceOperations(o.Namespace).Patch(ctx, o.Name, types.MergePatchType, cancel, options); err != nil {
			return err
		}
	}
	if len(w.Annotations) > 0 {
		patched, err := j.Hub.ManagedServices(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch(service, nil, w.Annotations), options)
		if err != nil {
			return err
		}
		if err := accepted(patched, w.Annotations); err != nil {
			return err
		}
	}
	if w.Create == nil {
		return nil
	}
	// The dry run keeps an operation that has lost its approval from being stored.
	for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
		created, err := j.Hub.ServiceOperations(w.Create.Namespace).Create(ctx, w.Create, metav1.CreateOptions{FieldManager: j.FieldManager, DryRun: dryRun})
		if err != nil {
			return err
		}
		if err := accepted(created, w.Create.Annotations); err != nil {
			return err
		}
	}
	return nil
}

var errNotAnOperator = errors.New("the hub has ignored an annotation that only operators may set")

// accepted checks a reply, because the hub drops a non-operator's annotations with no more than a warning.
func accepted(reply metav1.Object, annotations map[string]string) error {
	for key, value := range annotations {
		if reply.GetAnnotations()[key] != value {
			return fmt.Errorf("%w: %s", errNotAnOperator, key)
		}
	}
	return nil
}

// refused is true of an error that another try would only repeat.
func refused(err error) bool {
	return errors.Is(err, errNotAnOperator) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || atProjectsLimit(err)
}

// atProjectsLimit is true of a refusal that concerns one Project, and must not stop the others. That of a ResourceQuota can be told only by its text.
func atProjectsLimit(err error) bool {
	return apierrors.HasStatusCause(err, v1alpha1.CauseProjectLimit) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// patch holds only for the version of the object that was read. An empty value removes its key.
func patch(object metav1.Object, labels, annotations map[string]string) []byte {
	values := func(texts map[string]string) map[string]*string {
		nullable := map[string]*string{}
		for key, text := range texts {
			if nullable[key] = nil; text != "" {
				nullable[key] = &text
			}
		}
		return nullable
	}
	// Maps of strings always encode.
	encoded, _ := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": object.GetResourceVersion(), "labels": values(labels), "annotations": values(annotations),
	}})
	return encoded
}
