package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A drill takes services through their lifecycle on one plane. It stops at the first
// failure, and leaves what it has created for inspection.
type drill struct {
	*qualifyOptions
	report   *report
	plane    *v1alpha1.DataPlane
	offering *v1alpha1.ServiceOffering
	// name is the prefix of the name of everything that the drill creates.
	name string
	// policies are the plan's deletion policies. Retain is last, because the instance that it leaves holds a plan slot.
	policies []v1alpha1.DeletionPolicy

	// services exist and are the drill's own. The first is the one that is backed up.
	services []v1alpha1.Incarnation
	backup   v1alpha1.BackupReference
	// binding is the name of the drill's binding while it exists.
	binding string
}

func newDrill(q *qualifyOptions, r *report, plane *v1alpha1.DataPlane, offering *v1alpha1.ServiceOffering) *drill {
	policies := slices.DeleteFunc(
		[]v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete, v1alpha1.DeletionSnapshotAndDelete, v1alpha1.DeletionRetain},
		func(policy v1alpha1.DeletionPolicy) bool {
			return !slices.Contains(offering.Spec.DeletionPolicies, policy)
		})
	return &drill{qualifyOptions: q, report: r, plane: plane, offering: offering, name: "qualify-" + rand.String(5), policies: policies}
}

type drillStep struct {
	name string
	// needs are the operations that the plan must offer.
	needs []v1alpha1.OperationType
	do    func(context.Context) error
}

func (d *drill) steps() []drillStep {
	all := []drillStep{
		{"create a service", nil, func(ctx context.Context) error { return d.createService(ctx, d.name) }},
		{"bind an application", nil, d.bind},
		{"take a backup", []v1alpha1.OperationType{v1alpha1.OperationBackup}, d.backUp},
		{"restore it to a new service", []v1alpha1.OperationType{v1alpha1.OperationBackup, v1alpha1.OperationRestoreToNew}, d.restore},
	}
	for _, policy := range d.policies {
		all = append(all, drillStep{"delete under " + string(policy), nil, func(ctx context.Context) error { return d.deleteUnder(ctx, policy) }})
	}
	return all
}

func (d *drill) run(ctx context.Context) {
	for _, e := range d.steps() {
		unoffered := slices.IndexFunc(e.needs, func(t v1alpha1.OperationType) bool { return !slices.Contains(d.offering.Spec.Operations.Allowed, t) })
		switch started := time.Now(); {
		case d.report.count(failed) > 0:
			d.report.add(e.name, skipped, "", 0)
		case unoffered >= 0:
			d.report.add(e.name, skipped, fmt.Sprintf("The plan does not offer %s.", e.needs[unoffered]), 0)
		default:
			if err := e.do(ctx); err != nil {
				d.report.add(e.name, failed, err.Error(), time.Since(started))
			} else {
				d.report.add(e.name, passed, "", time.Since(started))
			}
		}
	}
	d.noteLeftovers()
}

func (d *drill) noteLeftovers() {
	var objects []string
	if d.binding != "" {
		objects = append(objects, "servicebinding/"+d.binding)
	}
	for _, service := range d.services {
		objects = append(objects, "managedservice/"+service.Name)
	}
	if len(objects) > 0 {
		d.report.Leftovers = append(d.report.Leftovers, "Once you have looked at them: kubectl delete -n "+d.project.Name+" "+strings.Join(objects, " "))
	}
}

// await polls until check returns "". If time runs out, the error has the last thing that check waited for.
func (d *drill) await(ctx context.Context, check func(context.Context) (waitingFor string, err error)) error {
	last := "the hub does not answer"
	err := jobs.Poll(ctx, d.timeout, func(ctx context.Context) (bool, error) {
		waitingFor, err := check(ctx)
		if err == nil && waitingFor != "" {
			last = waitingFor
			d.report.to.showTransient("    " + waitingFor)
		}
		return waitingFor == "", err
	})
	if errors.Is(err, jobs.ErrTimedOut) {
		return fmt.Errorf("after %s, %s", d.timeout, last)
	}
	return err
}
