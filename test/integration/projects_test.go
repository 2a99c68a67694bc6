package integration

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
)

func TestAUserSeesExactlyTheProjectsWhoseServicesTheyMayList(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	byGroup, byName, unrelated := e.newProject(t), e.newProject(t), e.newProject(t)
	operator, name, plain := e.kubectl(), uniqueName(t), uniqueName(t)
	config, err := e.UserConfig(name, byGroup.name+":"+string(sandbox.User))
	check(t, err)
	user := newClients(t, config)
	sees := func(who clients, want ...string) {
		t.Helper()
		eventually(t, "the list has "+strings.Join(want, " and "), func() error {
			// Pages of one show that a continuation skips and repeats nothing.
			var got []string
			for options := (metav1.ListOptions{Limit: 1}); ; {
				page, err := who.hub.ServiceProjects().List(t.Context(), options)
				if err != nil {
					return err
				}
				for _, project := range page.Items {
					got = append(got, project.Name)
				}
				if options.Continue = page.Continue; options.Continue == "" {
					return expectEqual(slices.Sorted(slices.Values(want)), got)
				}
			}
		})
	}

	// None of these shows a Project: a role without the right, a right to one service, and a namespace that is no Project.
	operator.run(t, "-n", unrelated.name, "create", "rolebinding", "kube-dc", "--role=admin", "--user="+name)
	operator.run(t, "-n", unrelated.name, "create", "role", "one", "--verb=get,list", "--resource=managedservices", "--resource-name=one")
	operator.run(t, "-n", unrelated.name, "create", "rolebinding", "one", "--role=one", "--user="+name)
	operator.run(t, "create", "namespace", plain)
	operator.run(t, "-n", plain, "create", "rolebinding", "reader", "--clusterrole=servicehub:project-reader", "--user="+name)
	operator.run(t, "-n", byName.name, "create", "role", "all", "--verb=*", "--resource=managedservices")
	operator.run(t, "-n", byName.name, "create", "rolebinding", "own", "--role=all", "--user="+name, "--serviceaccount="+byName.name+":robot")
	sees(user, byGroup.name, byName.name)
	robot := e.OperatorConfig()
	robot.Impersonate.UserName = "system:serviceaccount:" + byName.name + ":robot"
	sees(newClients(t, robot), byName.name)

	refusal := func(project string) string {
		_, err := user.hub.ServiceProjects().Get(t.Context(), project, metav1.GetOptions{})
		if err == nil {
			t.Fatalf("got %s", project)
		}
		return strings.ReplaceAll(err.Error(), project, "NAME")
	}
	check(t, expectEqual([]string{refusal("absent"), refusal("absent")}, []string{refusal(unrelated.name), refusal(plain)}))

	operator.run(t, "-n", byName.name, "delete", "rolebinding", "own")
	sees(user, byGroup.name)
	expectRows(t, operator.run(t, "get", "serviceprojects"), "^"+byGroup.name+" ", "^"+unrelated.name+" ")
}

func TestAProjectsSummaryFollowsItsServices(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	p.createService(t, p.newService("waiting", "absent"))
	reader := p.kubectl(sandbox.User)
	eventually(t, "the service needs attention", func() error {
		return expectEqual("1 0 ManagedService/waiting/ClusterNotFound",
			reader.run(t, "get", "sproj", p.name, "-o", "jsonpath={.status.services} {.status.readyServices} {range .status.attention[*]}{.kind}/{.name}/{.reason}{end}"))
	})
	expectRows(t, reader.run(t, "get", "serviceprojects", "-o", "wide"), "^"+p.name+` +0/1 +0/0 +0 +1 `)
}
