package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// OperatorsResolve is the fix for anybody else who tries to.
const OperatorsResolve = "Only a platform operator can resolve a disposition."

// ResolutionMeanings say what an operator states with each kind of resolution.
var ResolutionMeanings = map[v1alpha1.ResolutionKind]string{
	v1alpha1.ResolutionConfirmedDestroyed: "You state that the instance and its data no longer exist.",
	v1alpha1.ResolutionAcceptedUnresolved: "You accept that the instance may still run, beside a new service of the same name.",
}

// CheckResolution needs no server.
func CheckResolution(r v1alpha1.Resolution) error {
	switch {
	case ResolutionMeanings[r.Kind] == "":
		return BadInput("kind", "must be %s or %s", v1alpha1.ResolutionConfirmedDestroyed, v1alpha1.ResolutionAcceptedUnresolved)
	case strings.TrimSpace(r.Reason) == "":
		return BadInput("reason", "must give the evidence for the ruling")
	}
	return nil
}

// ResolutionJob records an operator's ruling.
type ResolutionJob struct {
	Job
	// Disposition is the server's answer to the last write or dry run. Until then it is the one that was read.
	Disposition *v1alpha1.ServiceDisposition
}

// Resolve rules on a disposition. The actor defaults to the user's name.
func (c *Client) Resolve(ctx context.Context, d *v1alpha1.ServiceDisposition, r v1alpha1.Resolution) (*ResolutionJob, error) {
	if err := CheckResolution(r); err != nil {
		return nil, err
	}
	job := &ResolutionJob{Disposition: d, Job: Job{
		Title: fmt.Sprintf("Resolve %s/%s as %s", d.Spec.Project.Name, d.Spec.Service.Name, r.Kind),
		Effects: []string{
			fmt.Sprintf("It is %s, in namespace %s of cluster %s, and holds %s.", d.Status.Outcome, d.Spec.InstanceNamespace, d.Spec.Cluster.Name, SizeText(d.Spec.Reserved)),
			ResolutionMeanings[r.Kind] + " Its name, plan slot and capacity are released. This cannot be undone.",
		},
		Question: "Record this ruling?",
		Name:     d.Spec.Service.Name,
		Steps:    []Step{{Object: "servicedisposition/" + d.Name, Verb: "unchanged"}},
	}}
	if earlier := d.Status.Resolution; earlier != nil && earlier.Kind == r.Kind {
		return job, nil
	}
	if r.Actor == "" {
		var err error
		if r.Actor, err = c.WhoAmI(ctx); err != nil {
			return nil, failure("cannot learn your user name: %v", err).withFix("Give it with --actor.")
		}
	}
	job.Steps[0].Verb, job.Steps[0].write = "resolved as "+string(r.Kind), func(ctx context.Context, dryRun []string) (err error) {
		job.Disposition, err = c.writeResolution(ctx, d, r, dryRun)
		return NeedsRole(err, OperatorsResolve)
	}
	return job, nil
}

// writeResolution fails if the disposition no longer says what was shown. The hub's other writes to it do not matter.
func (c *Client) writeResolution(ctx context.Context, shown *v1alpha1.ServiceDisposition, r v1alpha1.Resolution, dryRun []string) (resolved *v1alpha1.ServiceDisposition, err error) {
	client := c.Hub.ServiceDispositions(shown.Namespace)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d, err := client.Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if d.UID != shown.UID || d.Status.Outcome != shown.Status.Outcome || !equality.Semantic.DeepEqual(d.Spec, shown.Spec) {
			return failure("disposition %s has changed meanwhile; nothing was recorded", d.Name).withFix("Run this again to see how it stands.")
		}
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": d.ResourceVersion},
			"status":   map[string]any{"resolution": r},
		})
		if err != nil {
			return err
		}
		resolved, err = client.Patch(ctx, d.Name, types.MergePatchType, patch, patchOptions(dryRun), "status")
		return err
	})
	return resolved, err
}

// Approve lets an operation start that waits for an operator.
func (p Project) Approve(o *v1alpha1.ServiceOperation) *Job {
	job := &Job{
		Title:   fmt.Sprintf("Approve %s of %s/%s", o.Spec.Type, p.Name, o.Spec.ServiceRef.Name),
		Effects: []string{OperationEffects[o.Spec.Type]},
		Steps:   []Step{p.annotateOperation(o, v1alpha1.AnnotationApproved, "approved")},
	}
	if o.Spec.Parameters != nil || o.Spec.Restore != nil {
		request, _ := json.Marshal(v1alpha1.ServiceOperationSpec{Parameters: o.Spec.Parameters, Restore: o.Spec.Restore}) // It was decoded from JSON.
		values, _ := parameters.Parse(&runtime.RawExtension{Raw: request})
		for _, path := range values.Differences(parameters.Values{}) {
			job.Effects = append(job.Effects, path+": "+values.Spelled(path))
		}
	}
	return job
}
