package summary

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// service takes conditions such as "Ready=False/DiskFull".
func service(name string, phase v1alpha1.ServicePhase, conditions ...string) *v1alpha1.ManagedService {
	s := &v1alpha1.ManagedService{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.ManagedServiceStatus{Phase: phase}}
	for _, text := range conditions {
		name, rest, _ := strings.Cut(text, "=")
		status, reason, _ := strings.Cut(rest, "/")
		s.Status.Conditions = append(s.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionStatus(status), Reason: reason})
	}
	return s
}

func TestOnlyAServiceThatWaitsForSomebodyNeedsAttention(t *testing.T) {
	for want, services := range map[string][]*v1alpha1.ManagedService{
		"": {
			service("works", v1alpha1.ServiceReady, "Ready=True/Available", "StorageReady=True/Ok"),
			service("new", v1alpha1.ServicePending, "Ready=False/Pending"),
			service("starting", v1alpha1.ServiceProvisioning, "Ready=False/Provisioning"),
			service("resting", v1alpha1.ServiceHibernated, "Ready=False/Hibernated"),
			service("going", v1alpha1.ServiceDeleting, "Ready=False/Deleting"),
		},
		"ClusterNotFound": {service("waits", v1alpha1.ServicePending, "Ready=False/ClusterNotFound")},
		"CrashLooping":    {service("down", v1alpha1.ServiceDegraded, "Ready=False/CrashLooping")},
		"DeletionBlocked": {service("stuck", v1alpha1.ServiceDeleting, "Ready=False/DeletionBlocked")},
		"DiskFilling":     {service("filling", v1alpha1.ServiceReady, "Ready=True/Available", "StorageReady=False/DiskFilling")},
		"NoChange":        {service("edited", v1alpha1.ServiceReady, "Ready=True/Available", "Stalled=True/NoChange")},
	} {
		for _, s := range services {
			if got := s.Status.AttentionReason(); got != want {
				t.Errorf("%s: got %q, want %q", s.Name, got, want)
			}
		}
	}
}

func TestASummaryCountsOnlyThisIncarnationOfTheProject(t *testing.T) {
	amounts := func(cpu, storage string) v1alpha1.Resources {
		return v1alpha1.Resources{CPU: resource.MustParse(cpu), Storage: []v1alpha1.StorageAmount{{Class: "standard", Size: resource.MustParse(storage)}}}
	}
	plane := func(name string, project types.UID, phase v1alpha1.RegistrationPhase) *v1alpha1.ServiceDataPlane {
		p := &v1alpha1.ServiceDataPlane{ObjectMeta: metav1.ObjectMeta{Name: "dp-" + name}}
		p.Spec.Source.Name, p.Spec.Source.ProjectUID, p.Status.Registration.Phase = name, project, phase
		p.Status.Ready, p.Status.ReadyFamilies = phase == v1alpha1.RegistrationActive, []string{"postgresql"}
		p.Status.Capacity = &v1alpha1.Capacity{Total: amounts("8", "100Gi"), Reserved: amounts("1500m", "10Gi"), Free: amounts("6500m", "90Gi")}
		return p
	}
	placed := func(name string, project types.UID, outcome v1alpha1.Outcome, scratch bool) *v1alpha1.ServiceDisposition {
		return &v1alpha1.ServiceDisposition{
			ObjectMeta: metav1.ObjectMeta{Name: "disp-" + name}, Status: v1alpha1.ServiceDispositionStatus{Outcome: outcome},
			Spec: v1alpha1.ServiceDispositionSpec{Project: v1alpha1.Incarnation{UID: project}, Service: v1alpha1.Incarnation{Name: name}, Plan: "dev", Scratch: scratch},
		}
	}
	r := records{
		project:  "now",
		services: []*v1alpha1.ManagedService{service("b", v1alpha1.ServiceReady, "Ready=True/Available"), service("a", v1alpha1.ServiceDegraded, "Ready=False/DiskFull")},
		planes: []*v1alpha1.ServiceDataPlane{
			plane("works", "now", v1alpha1.RegistrationActive), plane("leaving", "now", v1alpha1.RegistrationRevoking),
			plane("ended", "now", v1alpha1.RegistrationRetired), plane("predecessor", "before", v1alpha1.RegistrationSuspended),
		},
		dispositions: []*v1alpha1.ServiceDisposition{
			placed("a", "now", v1alpha1.OutcomeActive, false), placed("kept", "now", v1alpha1.OutcomeRetained, false),
			placed("verify", "now", v1alpha1.OutcomeActive, true), placed("gone", "now", v1alpha1.OutcomeDestroyed, false),
			placed("predecessor", "before", v1alpha1.OutcomeRetained, false),
		},
		plan: func(string) *v1alpha1.ManagedServicePlan {
			return &v1alpha1.ManagedServicePlan{Spec: v1alpha1.ManagedServicePlanSpec{MaxInstancesPerProject: 3}}
		},
	}
	want := v1alpha1.ServiceProjectStatus{
		Services: 2, ReadyServices: 1, Clusters: 2, AcceptingClusters: 1, Unresolved: 1, AttentionCount: 3,
		Plans:    []v1alpha1.PlanSlots{{Name: "dev", Used: 2, Limit: 3}},
		Capacity: &v1alpha1.Capacity{Total: amounts("16", "200Gi"), Reserved: amounts("3", "20Gi"), Free: amounts("13", "180Gi")},
		Attention: []v1alpha1.Attention{
			{Kind: "DataPlane", Name: "dp-leaving", Subject: "leaving", Reason: "DataPlaneRevoking"},
			{Kind: "ManagedService", Name: "a", Subject: "a", Reason: "DiskFull"},
			{Kind: "Disposition", Name: "disp-kept", Subject: "kept", Reason: "Retained"},
		},
	}
	// A second run would differ if the first had changed the cached records.
	for range 2 {
		if diff := cmp.Diff(want, sumUp(r)); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
	}
}

func TestAttentionIsCappedAndStillCounted(t *testing.T) {
	var r records
	for i := range 50 {
		r.services = append(r.services, service(fmt.Sprint("db-", i), v1alpha1.ServiceRejected, "Ready=False/PlanNotEntitled"))
	}
	if got := sumUp(r); got.AttentionCount != 50 || len(got.Attention) != maxAttention {
		t.Errorf("got %d of %d, want %d of 50", len(got.Attention), got.AttentionCount, maxAttention)
	}
}
