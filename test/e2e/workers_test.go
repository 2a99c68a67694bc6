//go:build e2e

package e2e

import (
	"net"
	"strings"
	"testing"
)

var workers = []string{"w1", "w2", "w3"}

// killWorker ends all of a worker's processes, and tells no peer.
func killWorker(t *testing.T, name string) { worker.run(t, "kill", strings.TrimPrefix(name, "w")) }

// startWorker does nothing for a worker that runs.
func startWorker(t *testing.T, name string) {
	if _, err := net.InterfaceByName(name); err != nil {
		worker.run(t, "up", strings.TrimPrefix(name, "w"))
	}
	operator.await(t, "node/"+name, condition("Ready", "status"), "True")
}

// replicationRule drops PostgreSQL's packets between workers, which pass through the control plane node. Clients still reach every instance.
func replicationRule(action string) command {
	return command{args: []string{"iptables", "--wait", action, "FORWARD", "-i", "w+", "-o", "w+", "-p", "tcp", "-m", "multiport", "--ports", "5432", "-j", "DROP"}}
}

func cutReplication(t *testing.T) { replicationRule("--insert").run(t) }

func mendReplication(t *testing.T) {
	if _, err := replicationRule("--check").try(t); err == nil {
		replicationRule("--delete").run(t)
	}
}

// drain evicts a worker's pods, as Cluster API does before it replaces the worker.
func drain(name string) command {
	return operator.with("drain", name, "--ignore-daemonsets", "--delete-emptydir-data")
}
