package postgresql

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func (r remedies) String() string {
	var all []string
	for _, claim := range slices.Sorted(maps.Keys(r.grow)) {
		all = append(all, "grow "+claim)
	}
	for _, pod := range r.restart {
		all = append(all, "restart "+pod.Name)
	}
	for _, claim := range r.discard {
		all = append(all, "discard "+claim.Name)
	}
	for _, job := range r.retry {
		all = append(all, "retry "+job.Name)
	}
	if r.remove != "" {
		all = append(all, "remove "+r.remove)
	}
	return strings.Join(all, ", ")
}

func TestOnlyWhatAChangeWouldCureIsUnblocked(t *testing.T) {
	type change = func(*workload)
	type changes = []change
	crashing := func(w *workload) { w.instances[0].Status = waitingFor("CrashLoopBackOff") }
	badImage := func(w *workload) {
		w.instances[1].Spec.Containers[0].Image, w.instances[1].Status = "postgresql:17.99", waitingFor("ImagePullBackOff")
	}
	expanded := func(w *workload) { w.Spec.Storage.Size = "20Gi" }
	growing := func(w *workload) {
		for i := range w.claims {
			w.claims[i].Spec.Resources.Requests = storage("20Gi")
			w.claims[i].Annotations = map[string]string{restartAnnotation: string(w.instances[i].UID)}
		}
	}
	grown := func(w *workload) { w.claims[0].Status.Capacity = storage("20Gi") }
	thirdPod := func(w *workload) { w.addInstance("replica").Status = unschedulable("") }
	thirdJob := func(claimStatus string) change {
		return func(w *workload) {
			job := batchv1.Job{Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: w.addInstance("").Spec}}, Status: batchv1.JobStatus{Failed: 1}}
			job.Name, job.Labels, job.Spec.Template.Labels = "join", map[string]string{instanceLabel: "orders-3"}, map[string]string{jobRoleLabel: "join"}
			w.instances, w.jobs, w.claims[2].Annotations = w.instances[:2], []batchv1.Job{job}, map[string]string{"cnpg.io/pvcStatus": claimStatus}
		}
	}
	annotated := func(key, value string) change { return func(w *workload) { w.Annotations[key] = value } }

	for name, c := range map[string]struct {
		changes changes
		want    string
	}{
		"healthy":                                 {nil, ""},
		"a crash that no change cures":            {changes{crashing}, ""},
		"a running pod with the old image":        {changes{func(w *workload) { w.instances[1].Spec.Containers[0].Image = "postgresql:17.5" }}, ""},
		"a stuck pod with the old image":          {changes{badImage}, "restart orders-2"},
		"an outdated pod that is starting":        {changes{badImage, func(w *workload) { w.instances[1].Status = unreadyFor(0) }}, ""},
		"one that does not start":                 {changes{badImage, func(w *workload) { w.instances[1].Status = unreadyFor(time.Hour) }}, "restart orders-2"},
		"an image that the operator has not seen": {changes{badImage, func(w *workload) { w.Status.Image = "postgresql:17.99" }}, ""},
		"a fenced instance":                       {changes{badImage, expanded, annotated(fencingAnnotation, `["orders-2"]`)}, ""},
		"a lifted fence":                          {changes{badImage, annotated(fencingAnnotation, `[]`)}, "restart orders-2"},
		"a hibernated Cluster":                    {changes{badImage, annotated("cnpg.io/hibernation", "on")}, ""},
		"an expansion of a healthy Cluster":       {changes{expanded}, ""},
		"an expansion of a full volume":           {changes{crashing, expanded}, "grow orders-1, grow orders-2"},
		"a volume that is still growing":          {changes{crashing, expanded, growing}, ""},
		"a volume that has grown":                 {changes{crashing, expanded, growing, grown}, "restart orders-1"},
		"a pod that has been restarted for it":    {changes{crashing, expanded, growing, grown, func(w *workload) { w.instances[0].UID = "new" }}, ""},
		"a scale-in past a stuck standby":         {changes{thirdPod}, "remove orders-3"},
		"a scale-in without a primary":            {changes{thirdPod, crashing}, ""},
		"a scale-in past an unfinished copy":      {changes{thirdJob("initializing")}, "discard orders-3, retry join"},
		"a claim that holds a finished copy":      {changes{thirdJob("ready")}, "retry join"},
		"a copy that is still wanted":             {changes{thirdJob("initializing"), func(w *workload) { w.Spec.Instances = 3 }}, ""},
	} {
		w := healthyPair(t)
		for _, change := range c.changes {
			change(&w)
		}
		if got := w.remediesFor(w.cluster).String(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
