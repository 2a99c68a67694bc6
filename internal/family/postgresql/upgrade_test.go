package postgresql

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

func upgradingRevision() protocol.Instruction {
	i := revision("")
	i.Upgrade = &protocol.Upgrade{Operation: "operation", Image: "postgresql:18.1", EngineVersion: "18", ArchiveName: "orders-uid-r1"}
	return i
}

func TestEachMajorVersionRunsOnlyWithItsOwnArchive(t *testing.T) {
	for stage, want := range map[protocol.UpgradeStage]string{
		"":                         "17.6 orders-uid hibernated=false",
		protocol.UpgradeStopping:   "17.6 orders-uid hibernated=true",
		protocol.UpgradeConverting: "18.1 orders-uid-r1 hibernated=false",
		protocol.UpgradeDone:       "18.1 orders-uid-r1 hibernated=false",
		protocol.UpgradeReverted:   "17.6 orders-uid hibernated=false",
	} {
		c := render(t, atStage(upgradingRevision(), stage))
		if got := fmt.Sprintf("%s %s hibernated=%t", descriptor.ImageVersion(c.Spec.ImageName), c.Spec.Backup.Store.ServerName, c.hibernated()); got != want {
			t.Errorf("%q: got %s, want %s", stage, got, want)
		}
	}
}

func TestAnUpgradeOnlyMovesForward(t *testing.T) {
	const stopping, converting, done, reverted = protocol.UpgradeStopping, protocol.UpgradeConverting, protocol.UpgradeDone, protocol.UpgradeReverted
	type change = func(*workload, *protocol.Upgrade)
	ofUpgrade := metav1.ObjectMeta{Labels: map[string]string{jobRoleLabel: upgradeJobRole}}
	withdrawn := func(_ *workload, u *protocol.Upgrade) { u.Withdrawn = true }
	stopped := func(w *workload, _ *protocol.Upgrade) {
		w.instances, w.Annotations[hibernationAnnotation] = nil, "on"
		w.Status.Conditions = []condition{{Type: hibernationAnnotation, Status: metav1.ConditionTrue}}
	}
	jobPod := func(status corev1.PodStatus, age time.Duration) change {
		return func(w *workload, _ *protocol.Upgrade) {
			w.jobPods = []corev1.Pod{{ObjectMeta: ofUpgrade, Status: status}}
			w.jobPods[0].CreationTimestamp = metav1.NewTime(w.readAt.Add(-age))
		}
	}
	for name, c := range map[string]struct {
		from   protocol.UpgradeStage
		change change
		want   protocol.UpgradeStage
	}{
		"a new request":              {"", nil, stopping},
		"a withdrawn request":        {"", withdrawn, ""},
		"instances that run":         {stopping, nil, stopping},
		"instances that are stopped": {stopping, stopped, converting},
		"withdrawn while stopping":   {stopping, withdrawn, reverted},
		"withdrawn while converting": {converting, withdrawn, converting},
		"a long conversion":          {converting, jobPod(corev1.PodStatus{}, time.Hour), converting},
		"a first failure to pull":    {converting, jobPod(waitingFor("ErrImagePull"), time.Second), converting},
		"an image that is missing":   {converting, jobPod(waitingFor("ImagePullBackOff"), time.Hour), reverted},
		"a failed job": {converting, func(w *workload, _ *protocol.Upgrade) {
			w.jobs = []batchv1.Job{{ObjectMeta: ofUpgrade, Status: batchv1.JobStatus{Failed: 1}}}
		}, reverted},
		"converted data":       {converting, func(w *workload, _ *protocol.Upgrade) { w.Status.Data.Major = 18 }, done},
		"no second attempt":    {reverted, nil, reverted},
		"another operation's":  {reverted, func(_ *workload, u *protocol.Upgrade) { u.Operation = "next" }, stopping},
		"withdrawn after done": {done, withdrawn, done},
	} {
		w, asked := healthyPair(t), upgradingRevision().Upgrade
		w.Status.Data.Major = 17
		markStage(w.cluster, asked, c.from)
		if c.change != nil {
			c.change(&w, asked)
		}
		if got := w.nextStage(asked); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARevisionFromBeforeAnUpgradeIsRefused(t *testing.T) {
	c, current := healthyPair(t).cluster, upgradingRevision()
	for stage, major := range map[protocol.UpgradeStage]int{protocol.UpgradeConverting: 17, protocol.UpgradeDone: 18} {
		markStage(c, current.Upgrade, stage)
		c.Status.Data.Major = major
		if c.checkMajor(revision("")) == nil || c.checkMajor(current) != nil {
			t.Errorf("%s: the earlier revision gets %v, and the current one %v", stage, c.checkMajor(revision("")), c.checkMajor(current))
		}
	}
}
