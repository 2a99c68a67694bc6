package monitoring

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOnlyAServiceThatShouldRunRaisesAnAlarm(t *testing.T) {
	type service = *v1alpha1.ManagedService
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	condition := func(name, reason string) metav1.Condition {
		c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason, LastTransitionTime: metav1.NewTime(now.Add(-time.Hour))}
		if reason == "Available" {
			c.Status = metav1.ConditionTrue
		}
		return c
	}
	placed := func(ready, backup string, changes ...func(service)) service {
		s := &v1alpha1.ManagedService{Status: v1alpha1.ManagedServiceStatus{DataPlane: "dp-1", Conditions: []metav1.Condition{
			condition(v1alpha1.ConditionReady, ready), condition(v1alpha1.ConditionBackupReady, backup),
		}}}
		for _, change := range changes {
			change(s)
		}
		return s
	}
	failing := func(change func(service)) service { return placed("ArchivingFailing", "ArchivingFailing", change) }
	unready := serviceCounts{placed: 1, unready: 1, longestUnready: time.Hour}

	for name, c := range map[string]struct {
		service service
		want    serviceCounts
	}{
		"healthy":                    {placed("Available", "Available"), serviceCounts{placed: 1, ready: 1}},
		"backups turned off":         {placed("Available", "BackupDisabled"), serviceCounts{placed: 1, ready: 1}},
		"crashing":                   {placed("CrashLooping", "Available"), unready},
		"before its first backup":    {placed("BaseBackupPending", "BaseBackupPending"), unready},
		"a reason that is not known": {placed("Whatever", "Whatever"), unready},
		"failing to archive":         {failing(func(service) {}), serviceCounts{placed: 1, unready: 1, longestUnready: time.Hour, failingBackups: map[string]int{"ArchivingFailing": 1}}},
		"hibernated":                 {failing(func(s service) { s.Status.Phase = v1alpha1.ServiceHibernated }), serviceCounts{placed: 1}},
		"... on a failing plane":     {placed("DataPlaneDegraded", "Hibernated", func(s service) { s.Status.EngineDetails = map[string]string{"hibernated": "true"} }), serviceCounts{placed: 1}},
		"a scratch service":          {failing(func(s service) { s.Spec.RestoreFrom = &v1alpha1.RestoreSource{Scratch: true} }), serviceCounts{placed: 1}},
		"detached":                   {placed("DataPlaneRetired", "BackupFailing"), serviceCounts{placed: 1}},
		"being deleted":              {failing(func(s service) { s.DeletionTimestamp = &metav1.Time{Time: now} }), serviceCounts{}},
		"not placed":                 {failing(func(s service) { s.Status.DataPlane = "" }), serviceCounts{}},
	} {
		if diff := cmp.Diff(c.want, countServices([]service{c.service}, now), cmp.AllowUnexported(serviceCounts{}), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
