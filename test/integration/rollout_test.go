package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestTheFleetUpgradePageWorksAsWritten(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	operator, laterDay := p.env.kubectl(), time.Now().UTC().AddDate(0, 0, 3).Format("Mon")
	p.ownPlan(t, func(plan *v1alpha1.ManagedServicePlan) { plan.Spec.Maintenance.Day = laterDay })
	c := p.activeCluster(t, "db")
	p.createService(t, p.serviceOnOwnPlan(sandbox.DemoService))

	script, promised := readGuide(t, "../operators/fleet-upgrade.md", sandbox.GrantedProject, p.name)
	if !strings.Contains(script, "rollout") || !strings.Contains(promised, "done") {
		t.Fatalf("the page's commands were not found:\n%s", script)
	}
	ownPlan := strings.NewReplacer(devPlan, p.name, "Sun", laterDay)
	runGuide(t, p.env, ownPlan.Replace(script), ownPlan.Replace(promised))

	// The page has taken the services to goodImage.
	const goodImage, badImage = "ghcr.io/cloudnative-pg/postgresql:17.13-system-trixie", "registry.invalid/postgresql:17.99"
	rollout := func(flags ...string) []string { return append([]string{"rollout", "-n", p.name}, flags...) }
	publish := func(revision string, images ...string) {
		list, err := json.Marshal(images)
		check(t, err)
		operator.run(t, "patch", "managedserviceplan", p.name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"revision":%q,"allowedImages":%s}}`, revision, list))
	}
	images := func() string {
		return operator.run(t, "get", "managedservices", "-n", p.name, "-o", "jsonpath={.items[*].status.effectiveConfiguration.image}")
	}
	operator.dataplane(t, 0, rollout()...).prints(t, "0 to move, 0 skipped, 3 up to date")
	// From here on the plane takes no new services, which must not keep those that run from changing.
	operator.run(t, "patch", "servicedataplane", c.planeName(), "--type=merge", "-p", `{"spec":{"lifecycle":"Paused"}}`)
	publish("bad", goodImage, badImage)

	expectRows(t, operator.run(t, "get", "servicedataplane", c.planeName(), "-o", "wide"), " postgresql="+cnpg.Version+" ")

	t.Run("nothing changes unless an operator confirms", func(t *testing.T) {
		p.kubectl(sandbox.Admin).dataplane(t, 1, rollout("--yes")...).says(t, "Only a platform operator")
		operator.dataplane(t, 1, rollout("--plan=postgresql-tenant-dve")...).says(t, "no plan")
		operator.dataplane(t, 4, rollout("--now")...).prints(t, "3 to move", badImage)
		check(t, expectEqual("2027-02 2027-02 2027-02", operator.run(t, "get", "managedservices", "-n", p.name, "-o", "jsonpath={.items[*].status.planRevision}")))
	})

	t.Run("a failure calls off the rest of its stage, and stops the next run", func(t *testing.T) {
		// Both services of the first stage wait, until the window of one opens.
		operator.dataplane(t, 0, rollout("--stages=2", "--yes", "--wait=false")...).prints(t, "2 waiting, 1 queued")
		p.kubectl(sandbox.Admin).run(t, "patch", "managedservice", "billing-db", "--type=merge", "-p",
			`{"spec":{"maintenance":{"window":{"day":"Any","startHour":0,"durationMinutes":1440}}}}`)
		p.awaitServiceCondition(t, "billing-db", v1alpha1.ConditionReady, metav1.ConditionFalse, "ImagePullFailing")

		operator.dataplane(t, 1, rollout("--stages=2", "--yes")...).prints(t, "billing-db has failed", "ImagePullFailing", "orders-db is called off")
		p.awaitService(t, "orders-db", "has had its upgrade cancelled", func(s *v1alpha1.ManagedService) error {
			summary := s.Status.OperationSummary
			return expectEqual(true, summary.Waiting == 0 && summary.Last.Phase == v1alpha1.OperationCancelled)
		})
		operator.dataplane(t, 1, rollout("--now", "--yes", "-o", "json")...).prints(t, `"finished": false`, `"state": "Failed"`)
		check(t, expectEqual(badImage+" "+goodImage+" "+goodImage, images()))
	})

	t.Run("a corrected edition repairs the service that has failed", func(t *testing.T) {
		publish("mended", goodImage)
		p.kubectl(sandbox.Admin).run(t, "patch", "managedservice", "billing-db", "--type=merge", "-p", `{"spec":{"maintenance":null}}`)
		p.kubectl(sandbox.Admin).fails(t, "operators", "annotate", "managedservice", "billing-db", v1alpha1.AnnotationRollout+"-")
		operator.dataplane(t, 0, rollout("--yes", "--skip="+p.name+"/search-db")...).prints(t, "billing-db is done", "2 done, 1 skipped")
		check(t, expectEqual(goodImage+" "+goodImage+" "+goodImage, images()))
	})

	t.Run("an adoption waits for the window that the preview shows", func(t *testing.T) {
		otherDay := time.Now().UTC().AddDate(0, 0, 4)
		operator.run(t, "patch", "managedserviceplan", p.name, "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"revision":"moved","capacity":{"memory":"4Gi"},"maintenance":{"day":%q}}}`, otherDay.Format("Mon")))
		operator.dataplane(t, 0, rollout("--yes", "--wait=false")...).prints(t, otherDay.Format("Mon")+" 03:00 UTC", "window opens at "+otherDay.Format(time.DateOnly))
	})
}

func TestTheOperatorsRoleCoversARollout(t *testing.T) {
	t.Parallel()
	e, name := sharedEnv(t), uniqueName(t)
	_, err := e.kube.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "servicehub:operator"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
	}, metav1.CreateOptions{})
	check(t, err)
	config, err := e.UserConfig(name)
	check(t, err)
	user := newClients(t, config)
	for resource, verbs := range map[string]string{
		"managedserviceplans": "list", "managedserviceclasses": "list", "managedservices": "list patch", "serviceoperations": "list create patch",
	} {
		for verb := range strings.FieldsSeq(verbs) {
			eventually(t, "the role may "+verb+" "+resource, func() error { return expectEqual(true, user.may(t, verb, v1alpha1.GroupName, resource, "")) })
		}
	}
}
