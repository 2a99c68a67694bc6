package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// liveParent returns the parent of a process that is neither gone nor a zombie.
func liveParent(pid int) (parent int, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, false
	}
	var state string
	_, err = fmt.Sscan(string(stat)[strings.LastIndex(string(stat), ")")+1:], &state, &parent)
	return parent, err == nil && state != "Z"
}

// childrenOf returns the live processes with one of these parents.
func childrenOf(t *testing.T, parents ...int) (children []int) {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	check(t, err)
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if parent, alive := liveParent(pid); alive && slices.Contains(parents, parent) {
				children = append(children, pid)
			}
		}
	}
	return children
}

// descendants expects two programs for each of three clusters, the hub, a runner, and the databases with their own children.
func (s *sandboxCommand) descendants(t *testing.T, databases int) []int {
	t.Helper()
	children := childrenOf(t, s.process.Pid)
	if len(children) != 8+databases {
		t.Fatalf("the sandbox has children %v, want %d", children, 8+databases)
	}
	backends := childrenOf(t, children...)
	for _, pid := range backends {
		if info, err := os.Stat(fmt.Sprint("/proc/", pid)); err == nil && info.Sys().(*syscall.Stat_t).Uid == 0 {
			t.Errorf("the database's process %d runs as root", pid)
		}
	}
	return append(children, backends...)
}

func noneAlive(pids []int) error {
	for _, pid := range pids {
		if _, alive := liveParent(pid); alive {
			return fmt.Errorf("process %d is alive", pid)
		}
	}
	return nil
}

func TestSandboxKeepsItsStateAndLeavesNoChildBehind(t *testing.T) {
	t.Parallel()
	// Longer than a socket's path may be, and awkward for a shell.
	dir := filepath.Join(testDir(t), strings.Repeat("a long name ", 10)+"it's")
	first := sandboxUp(t, dir, "--postgresql=none")
	orders := psql{dir, "acme-prod/orders-db"}
	orders.fails(t, "only simulates its databases")
	operator := first.kubectl
	tenant := operator.as("tenant-acme-prod-db-cluster")

	operator.run(t, "delete", "managedserviceplan", "postgresql-tenant-ha")
	operator.run(t, "delete", "secret", "db-backups", "-n", "globex-dev")
	tenant.run(t, "delete", "node", "worker-3")
	operator.run(t, "config", "use-context", "acme-prod-admin")
	identities := func() string {
		const uids = `jsonpath={range .items[*]}{.kind} {.metadata.uid}{"\n"}{end}`
		return operator.run(t, "get", "kdcclusters,dataplanes,dispositions,managedservices,managedserviceplans", "-A", "-o", uids) +
			tenant.run(t, "get", "nodes,clusters.postgresql.cnpg.io", "-A", "-o", uids) +
			operator.run(t, "config", "current-context")
	}
	before, children := identities(), first.descendants(t, 0)

	hubPID, err := os.ReadFile(filepath.Join(dir, "hub-0.pid"))
	check(t, err)
	if pid, _ := strconv.Atoi(strings.TrimSpace(string(hubPID))); !slices.Contains(children, pid) {
		t.Errorf("hub-0.pid holds %q, which is none of %v", hubPID, children)
	}
	if err := first.signal(t, syscall.SIGTERM); err != nil {
		t.Errorf("exit after SIGTERM: %v\n%s", err, first.output)
	}
	check(t, noneAlive(children))

	second := sandboxUp(t, dir)
	if after := identities(); after != before {
		t.Errorf("before the restart:\n%s\nafter it:\n%s", before, after)
	}
	operator.fails(t, "NotFound", "get", "secret", "db-backups", "-n", "globex-dev")
	admin := operator.as("acme-prod-admin")
	admin.stdin(serviceManifest("after-restart", "db-cluster")).run(t, "apply", "-f", "-")
	admin.run(t, "wait", "--for=condition=Ready", "managedservice/after-restart", "--timeout="+patience.String())

	// The folder's simulated service has become a real one.
	check(t, expectEqual("1,2,3", orders.run(t, allOrders)))
	orders.run(t, "DELETE FROM orders WHERE id = 2", "INSERT INTO orders VALUES (4, 'Umbrella', 1)")
	children = second.descendants(t, 2)
	if second.signal(t, syscall.SIGKILL) == nil {
		t.Error("the sandbox had exited before SIGKILL")
	}
	eventually(t, "the children of a killed sandbox are dead", func() error { return noneAlive(children) })
	orders.fails(t, "is not running")
	if simulated := launchSandbox(t, dir, "--postgresql=none"); simulated.wait(t) == nil || !strings.Contains(simulated.output.String(), "has databases") {
		t.Errorf("a folder with databases started without PostgreSQL:\n%s", simulated.output)
	}

	third := sandboxUp(t, dir)
	check(t, expectEqual("1,3,4", orders.run(t, allOrders)))
	children = third.descendants(t, 2)
	if err := third.signal(t, syscall.SIGINT); err != nil {
		t.Errorf("exit after Ctrl-C: %v\n%s", err, third.output)
	}
	check(t, noneAlive(children))
}
