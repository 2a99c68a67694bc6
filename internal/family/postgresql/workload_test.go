package postgresql

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
)

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

// healthyPair has the primary orders-1 and the standby orders-2.
func healthyPair(t *testing.T) workload {
	w := workload{cluster: render(t, revision("")), readAt: time.Now()}
	w.Status = clusterStatus{
		Phase: phaseHealthy, ReadyInstances: 2, CurrentPrimary: "orders-1", TargetPrimary: "orders-1", Image: w.Spec.ImageName,
		Conditions: []condition{
			{Type: "ContinuousArchiving", Status: metav1.ConditionTrue},
			{Type: "LastBackupSucceeded", Status: metav1.ConditionFalse, Reason: "BackupStarted"},
		},
	}
	w.addInstance("primary")
	w.addInstance("replica")
	return w
}

func (w *workload) addInstance(role string) *corev1.Pod {
	n := len(w.instances) + 1
	name := fmt.Sprint("orders-", n)
	w.instances = append(w.instances, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{roleLabel: role}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Image: w.Spec.ImageName, Resources: *w.Spec.Resources.DeepCopy(), Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: 9187}},
		}}},
		Status: corev1.PodStatus{PodIP: fmt.Sprint("192.0.2.", n), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	})
	w.claims = append(w.claims, corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{Resources: corev1.VolumeResourceRequirements{Requests: storage("10Gi")}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: storage("10Gi")},
	})
	return &w.instances[n-1]
}

func waitingFor(reason string) corev1.PodStatus {
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}}
}

// unreadyFor is an instance on a live worker.
func unreadyFor(d time.Duration) corev1.PodStatus {
	return corev1.PodStatus{
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(time.Now().Add(-d))}},
		ContainerStatuses: []corev1.ContainerStatus{{Ready: false}},
	}
}

func unschedulable(message string) corev1.PodStatus {
	return corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message},
	}}
}

func TestStorageIsWhatTheSmallestVolumeInServiceReallyHas(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*workload)
		want   int64
	}{
		"a standby that runs":      {func(*workload) {}, 5 << 30},
		"a standby that restarts":  {func(w *workload) { w.instances[1].Status = unreadyFor(time.Second) }, 5 << 30},
		"a standby that is down":   {func(w *workload) { w.instances[1].Status = unreadyFor(time.Hour) }, 10 << 30},
		"a standby with no worker": {func(w *workload) { w.instances[1].Status = unschedulable("") }, 10 << 30},
		"a claim with no volume":   {func(w *workload) { w.claims[1].Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending} }, 10 << 30},
		"a standby that is full": {func(w *workload) {
			w.instances[1].Status, w.Status.Phase = waitingFor("CrashLoopBackOff"), "Not enough disk space"
		}, 5 << 30},
	} {
		w := healthyPair(t)
		w.claims[1].Status.Capacity = storage("5Gi")
		if c.change(&w); w.smallestVolume() != c.want {
			t.Errorf("%s: got %d, want %d", name, w.smallestVolume(), c.want)
		}
	}
}

func TestAPodIsOutdatedUntilItHasTheClustersSizeAndImage(t *testing.T) {
	image := revision("").Image
	for _, c := range []struct {
		image, cpu, memory, madeAs string
		want                       bool
	}{
		{image, "0.5", "1024Mi", "", false},
		{"postgresql:17.5", "500m", "1Gi", "", true},
		{image, "1", "1Gi", "", true},
		{image, "500m", "2Gi", "", true},
		{"mirror.example.com/postgresql:17.6", "500m", "1Gi", `{"containers": [{"image": "` + image + `", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}]}`, false},
	} {
		w := healthyPair(t)
		pod := &w.instances[1]
		pod.Annotations, pod.Spec.Containers[0].Image = map[string]string{podSpecAnnotation: c.madeAs}, c.image
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.cpu), corev1.ResourceMemory: resource.MustParse(c.memory)}
		if got := w.lagsBehind(w.cluster); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOutsideTheWindowOnlyTheServicesOwnChangeReplacesPods(t *testing.T) {
	window, sunday := &protocol.Window{Day: "Sunday", StartHour: 3, DurationMinutes: 60}, time.Date(2026, time.March, 8, 3, 30, 0, 0, time.UTC)
	for _, c := range []struct {
		window *protocol.Window
		now    time.Time
		memory string
		held   bool
	}{
		{window, sunday.Add(time.Hour), "1Gi", true},
		{window, sunday, "1Gi", false},
		{window, sunday.Add(time.Hour), "2Gi", false},
		{nil, sunday, "1Gi", false},
	} {
		i := revision("")
		i.Size.Memory = resource.MustParse(c.memory)
		desired := render(t, i)
		holdRestarts(desired, healthyPair(t), c.window, c.now)
		if held := desired.Annotations["cnpg.io/reconcilePodSpec"] == "disabled"; held != c.held {
			t.Errorf("%+v: held is %t", c, held)
		}
	}
}
