package integration

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestRacingCreatesNeverExceedALimitThroughALeadersDeath(t *testing.T) {
	t.Parallel()
	e := privateEnv(t, func(o *sandbox.Options) { o.Replicas, o.EtcdMembers = 2, 1 })
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	setBudget := func(budget string) {
		e.kubectl().run(t, "patch", "providerprofile/sandbox", "--type=json", "-p",
			`[{"op":"add","path":"/spec/storageClasses/0/planeStorageBudget","value":`+budget+"}]")
	}
	refusedFor := func(problem string) {
		p.awaitService(t, "probe", "lacks storage", func(s *v1alpha1.ManagedService) error {
			if placed := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionPlaced); placed == nil || !strings.Contains(placed.Message, problem) {
				return fmt.Errorf("it has %v", placed)
			}
			return nil
		})
	}
	awaitBudget := func(want string) {
		eventually(t, "the ledger has the budget", func() error {
			if got := e.kubectl().run(t, "get", "servicedataplane", c.planeName(), "-o", "jsonpath={.status.capacity.total.storage[*].size}"); got != want {
				return fmt.Errorf("it has %q", got)
			}
			return nil
		})
	}

	setBudget("null")
	awaitBudget("")
	p.createService(t, p.newService("probe", "db"))
	refusedFor("no storage budget")
	setBudget("0")
	refusedFor("0 free of its 0 budget")
	p.kubectl(sandbox.Admin).run(t, "delete", "managedservice/probe")

	// The dev plan allows three services of 10Gi. An HA service takes 40Gi, so three of those fit beside them.
	setBudget(`"150Gi"`)
	awaitBudget("150Gi")
	hubs := e.Hubs()
	var creating sync.WaitGroup
	for i := range 20 {
		service, hub := p.newService(fmt.Sprint("db-", i), "db"), newClients(t, hubs[i%2].Config()).hub
		if i%4 >= 2 {
			service.Spec.PlanRef.Name = haPlan
		}
		creating.Go(func() {
			err := kube.Until(deadline(t), func() error {
				if _, err := hub.ManagedServices(p.name).Create(t.Context(), service, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
					return err
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}

	held := func() (byPlan map[string]int, err error) {
		list, err := p.admin.hub.Dispositions(p.name).List(t.Context(), metav1.ListOptions{})
		byPlan = map[string]int{}
		for _, d := range list.Items {
			byPlan[d.Spec.Plan]++
		}
		if byPlan[devPlan] > 3 || byPlan[haPlan] > 3 {
			t.Fatalf("placed %v", byPlan)
		}
		return byPlan, err
	}
	eventually(t, "placement has begun", func() error {
		if byPlan, err := held(); len(byPlan) == 0 {
			return errors.Join(err, errors.New("it has not"))
		}
		return nil
	})
	// One of them is the leader.
	for _, hub := range hubs {
		check(t, hub.Kill())
	}
	creating.Wait()

	eventually(t, "six services run and fourteen say why they wait", func() error {
		byPlan, err := held()
		list, listErr := p.admin.hub.ManagedServices(p.name).List(t.Context(), metav1.ListOptions{})
		reasons := map[string]int{}
		for _, service := range list.Items {
			reasons[meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ConditionReady).Reason]++
		}
		if reasons["Available"] != 6 || reasons[v1alpha1.ReasonPlanQuotaExceeded] != 7 || reasons[v1alpha1.ReasonReservationRejected] != 7 {
			return errors.Join(err, listErr, fmt.Errorf("placed %v, with the reasons %v", byPlan, reasons))
		}
		return err
	})
	c.awaitCPU(t, "24", "15")

	other, err := e.hub.ManagedServicePlans().Get(t.Context(), haPlan, metav1.GetOptions{})
	check(t, err)
	other.Spec.Backup.ObjectStoreEndpoint = "https://other.example.com"
	_, err = e.hub.ManagedServicePlans().Update(t.Context(), other, metav1.UpdateOptions{})
	check(t, err)
	plane := c.awaitCondition(t, v1alpha1.ConditionObjectStoreReachable, metav1.ConditionFalse, v1alpha1.ReasonObjectStoreEndpointsConflict)
	if strings.Contains(fmt.Sprint(plane.Status.Capabilities), v1alpha1.CapabilityProjectObjectStore) {
		t.Errorf("with two endpoints, the plane advertises %v", plane.Status.Capabilities)
	}
}

func TestAProjectCannotFillTheHubsEtcd(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	services := p.admin.hub.ManagedServices(p.name)
	const padding, limit = 60 << 10, 16 << 20
	var stored int
	var err error
	for ; err == nil && stored <= limit/padding; stored++ {
		service := p.newService(fmt.Sprint("db-", stored), "none")
		service.Annotations = map[string]string{"padding": strings.Repeat("x", padding)}
		_, err = services.Create(t.Context(), service, metav1.CreateOptions{})
	}
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "16 MiB") || stored < limit/(64<<10) {
		t.Errorf("create number %d gave %v, want a refusal at 16 MiB", stored, err)
	}
	check(t, services.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	p.createService(t, p.newService("db", "none"))
}
