package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestPluginTakesAClusterThroughItsWholeLife(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	c := p.newCluster(t, "db")
	admin, reader, operator := p.kubectl(sandbox.Admin), p.kubectl(sandbox.User), e.kubectl()

	admin.stdin("y\n").dataplane(t, 0, "grant", "db").
		says(t, "backup bucket", "[y/N]", "pass ConnectorHealthy", "pass RunnerHeartbeatFresh").
		prints(t, "servicedataplanegrant/db created", "kdccluster/db annotated", "is Active and takes services: postgresql")
	managers := admin.run(t, "get", "kdccluster/db", "servicedataplanegrant/db", "--show-managed-fields", "-o", "jsonpath={..manager}")
	if strings.Count(managers, "servicehub-dataplane") != 2 || strings.Contains(managers, "kubectl") {
		t.Errorf("Flux would strip the fields of these managers: %s", managers)
	}
	admin.dataplane(t, 0, "grant", "db").prints(t, "servicedataplanegrant/db unchanged", "kdccluster/db unchanged")

	p.readyService(t, "orders", "db")
	reader.dataplane(t, 0, "status", "db", "--check").prints(t, "Active (Registered)", "pass Enrolled", "[#...", "1 of 2", "orders ")
	var plane v1alpha1.DataPlane
	check(t, json.Unmarshal([]byte(reader.dataplane(t, 0, "status", "db", "-o", "json").stdout), &plane))
	if plane.Kind != "DataPlane" || plane.Name != c.planeName() {
		t.Errorf("status -o json gives %s %s", plane.Kind, plane.Name)
	}

	admin.dataplane(t, 0, "withdraw", "db", "--dry-run=server").says(t, "Services on it: orders").prints(t, "deleted (dry run)")
	admin.dataplane(t, 4, "withdraw", "db").says(t, "--yes")
	p.kubectl(sandbox.Developer).dataplane(t, 1, "withdraw", "db", "--yes").says(t, "Only an admin")
	reader.dataplane(t, 0, "status", "--check")
	withdrawal := admin.dataplane(t, 0, "withdraw", "db", "--yes")
	deadline := c.awaitPhase(t, v1alpha1.RegistrationRevoking).Status.Registration.Revocation.Deadline.UTC().Format(time.RFC3339)
	withdrawal.prints(t, "retires at "+deadline)
	admin.dataplane(t, 0, "withdraw", "db").prints(t, "retires at "+deadline)
	reader.dataplane(t, 3, "status", "db", "--check").prints(t, deadline, "kubectl dataplane reinstate db", "OptInMissing")

	admin.dataplane(t, 0, "reinstate", "db", "--yes", "-o", "yaml").prints(t, "reason: Reinstated", "generation: 1")
	operator.dataplane(t, 1, "resolve", p.name+"/orders", "--kind=AcceptedUnresolved", "--reason=test", "--yes").says(t, "declareLost")

	operator.run(t, "patch", "servicedataplane", c.planeName(), "--type=merge", "-p", `{"spec":{"declareLost":"test"}}`)
	eventually(t, "the instance is unresolved", func() error {
		if held := operator.dataplane(t, 0, "held", "-n", p.name).stdout; !strings.Contains(held, "RemoteOutcomeUnknown") {
			return fmt.Errorf("held prints %q", held)
		}
		return nil
	})
	reader.dataplane(t, 0, "held").prints(t, "orders", "RemoteOutcomeUnknown")
	reader.dataplane(t, 0, "status", "db").prints(t, "PlaneLost", "To free what orders holds", "pg_dump")
	admin.dataplane(t, 1, "reinstate", "db", "--yes").says(t, "too late", "kubectl dataplane grant db")

	ruling := []string{"resolve", p.name + "/orders", "--kind=AcceptedUnresolved", "--reason=the tenant agreed"}
	admin.dataplane(t, 1, ruling...).says(t, "Only a platform operator")
	operator.stdin("no\n").dataplane(t, 4, ruling...).says(t, "cannot be undone")
	unrelatedWrite := func() {
		name := reader.run(t, "get", "dispositions", "-o", "jsonpath={.items[0].metadata.name}")
		operator.run(t, "annotate", "servicedisposition", name, "-n", "kube-dc-services", "example.com/ticket=4711")
	}
	operator.confirmAfter(t, unrelatedWrite, ruling...).prints(t, "resolved as AcceptedUnresolved")
	me := operator.run(t, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
	operator.dataplane(t, 0, append(ruling, "-o", "yaml")...).says(t, "unchanged").prints(t, "actor: "+me, "reason: the tenant agreed")
	operator.dataplane(t, 1, "resolve", p.name+"/orders", "--kind=ConfirmedDestroyed", "--reason=x", "--yes").says(t, "is set once")
	operator.dataplane(t, 0, "held", "-n", p.name, "-o", "json").prints(t, `"items": []`)
}

func TestPluginChangesNothingUnlessItMayAndIsToldTo(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p := e.newProject(t)
	p.hollowCluster(t, "db")
	admin := p.kubectl(sandbox.Admin)

	admin.dataplane(t, 4, "grant", "db").says(t, "nothing was changed", "--yes")
	admin.stdin("yesterday\n").dataplane(t, 4, "grant", "db")
	admin.dataplane(t, 0, "grant", "db", "--dry-run").prints(t, "created (dry run)")
	admin.dataplane(t, 0, "grant", "db", "--dry-run=server", "-o", "json").prints(t, `"kind": "List"`)
	admin.dataplane(t, 1, "grant", "db", "--yes", "--families=postgres").says(t, "on offer are: postgresql")
	admin.dataplane(t, 1, "grant", "bd", "--yes").says(t, `no KdcCluster "bd"`, "Its clusters are: db")
	admin.dataplane(t, 1, "grant", "db", "--yes", "-n", "default").says(t, "forbidden")
	admin.dataplane(t, 1, "reinstate", "db", "--yes").says(t, "not registered")
	admin.dataplane(t, 3, "status", "db").says(t, "kubectl dataplane grant db -n "+p.name)
	admin.dataplane(t, 1, "held", "-A").says(t, "forbidden")
	admin.dataplane(t, 0, "withdraw", "db").prints(t, "not registered")
	p.kubectl(sandbox.Developer).dataplane(t, 1, "grant", "db", "--yes").says(t, "Only an admin")

	if written := admin.run(t, "get", "servicedataplanegrants", "-o", "name") +
		admin.run(t, "get", "kdccluster", "db", "-o", "jsonpath={.metadata.annotations}"); strings.Contains(written, v1alpha1.GroupName) {
		t.Errorf("written: %s", written)
	}

	complete := admin.command(deadline(t))
	complete.Args = []string{"kubectl", "__complete", "dataplane", "grant", "--context=" + admin.context, "d"}
	runToExit(t, complete, 0).prints(t, "db\n")
}

func TestPluginManifestsForGitApplyWithoutLoss(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	p.hollowCluster(t, "db")
	admin := p.kubectl(sandbox.Admin)
	spec := func() string { return admin.run(t, "get", "kdccluster", "db", "-o", "jsonpath={.spec}") }
	before := spec()
	// A client-side apply removes whatever the last one had and this one lacks.
	admin.run(t, "annotate", "kdccluster", "db", `kubectl.kubernetes.io/last-applied-configuration={"spec":`+before+"}")

	manifests := admin.dataplane(t, 0, "grant", "db", "--dry-run", "-o", "yaml").stdout
	for _, noise := range []string{"status:", "resourceVersion", "creationTimestamp", "last-applied"} {
		if strings.Contains(manifests, noise) {
			t.Errorf("%s does not belong in Git:\n%s", noise, manifests)
		}
	}
	admin.stdin(manifests).run(t, "apply", "-f", "-")
	if diff := cmp.Diff(before, spec()); diff != "" {
		t.Errorf("the cluster's spec changed:\n%s", diff)
	}

	// No API server is behind this cluster, so the grant binds and the checks never pass.
	admin.run(t, "wait", "servicedataplanegrant/db", "--for=jsonpath={.status.phase}=Bound", "--timeout="+patience.String())
	admin.dataplane(t, 3, "grant", "db", "--timeout=3s").prints(t, "servicedataplanegrant/db unchanged", "kdccluster/db unchanged").
		says(t, "does not take services yet", "kubectl dataplane status db")
	if diff := cmp.Diff(manifests, admin.dataplane(t, 0, "grant", "db", "--dry-run", "-o", "yaml").stdout); diff != "" {
		t.Errorf("the manifests changed once applied:\n%s", diff)
	}

	admin.dataplane(t, 0, "withdraw", "db", "--yes")
	admin.dataplane(t, 0, "grant", "db", "--yes", "--wait=false").prints(t, " created")
	eventually(t, "the cluster is in its second generation", func() error {
		planes, err := p.admin.hub.DataPlanes(p.name).List(t.Context(), metav1.ListOptions{})
		if err == nil && planes.Items[0].Status.Generation != 2 {
			return fmt.Errorf("it has %+v", planes.Items[0].Status)
		}
		return err
	})
}
