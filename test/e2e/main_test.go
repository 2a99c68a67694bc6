//go:build e2e

// Package e2e installs the chart on a real node and takes real PostgreSQL through
// its life there. "make e2e" starts the node and runs this inside it.
package e2e

import (
	"fmt"
	"os"
	"testing"
)

// step is one check. Each starts from what those before it left.
type step struct {
	name      string
	run       func(*scenario, *testing.T)
	onFailure reaction
}

// reaction says what follows a failed step. It is goOn if most later steps do not depend on that one.
type reaction bool

const stop, goOn reaction = true, false

var steps = []step{
	{"the chart installs under the restricted policy with verified TLS", (*scenario).installChart, stop},
	{"the catalog component publishes its plans", (*scenario).publishCatalog, stop},
	{"a granted cluster becomes an Active data plane", (*scenario).registerCluster, stop},
	{"a service runs and its bound Secret writes rows under verify-full", (*scenario).runService, stop},
	{"the readonly role reads and cannot write", (*scenario).bindReadonly, goOn},
	{"a backup completes on a store that refuses boto3's default checksums", (*scenario).backUp, stop},
	{"a wrong bucket key shows in BackupReady and the right one mends it", (*scenario).changeBucketKey, stop},
	{"a restore has the rows of its backup", (*scenario).restoreWhole, stop},
	{"Delete destroys the instance", (*scenario).deleteOutright, stop},
	{"a restore to a time has the rows from before it", (*scenario).restoreToTime, stop},
	{"SnapshotAndDelete leaves a backup that restores without its service", (*scenario).snapshotAndDelete, stop},
	{"a restore to a time after the last transaction fails and says so", (*scenario).restorePastArchive, goOn},
	{"a rotated password logs in and the old one does not", (*scenario).rotatePassword, goOn},
	{"Resize restarts a restored instance with its rows", (*scenario).resize, goOn},
	{"ExpandStorage is refused for a volume that cannot grow", (*scenario).refuseExpansion, goOn},
	{"Retain keeps the rows and holds the name", (*scenario).retain, goOn},
	{"retained rows load into a new service", (*scenario).recoverRetained, goOn},
	{"deleting the retained namespace frees the name", (*scenario).freeRetainedName, goOn},
	{"an upgrade under an open watch fails no write and hides none", (*scenario).upgradeChart, goOn},
	{"the chart refuses another number of etcd members", (*scenario).keepMemberCount, goOn},
	{"revocation retires the plane and keeps the rows", (*scenario).revoke, stop},
	{"after a new grant the rows load into a new service", (*scenario).recoverRevoked, stop},
	{"deleted certificates are renewed and a restarted member rejoins", (*scenario).renewCertificates, goOn},
	{"a namespace deletion that waited for the hub ends unaided", (*scenario).surviveOutage, goOn},
	{"uninstalling keeps the volumes, the signing key and the databases", (*scenario).uninstallChart, stop},
	{"installing again finds the services", (*scenario).reinstallChart, stop},
	{"a full removal leaves no API and no namespace", (*scenario).purge, stop},
	{"the chart runs in another namespace on an external etcd of one member", (*scenario).installElsewhere, goOn},
	{"the chart restores three members from a snapshot, with encryption and auditing on", (*scenario).restoreChart, stop},
}

// scenario is the state that the steps share.
type scenario struct {
	// orders is the first service. The others descend from its rows.
	orders *database
	// latest is the descendant that the next step works on.
	latest *database
	backup string
	// destroyed is the service that left finalBackup.
	destroyed   *database
	finalBackup string
	retained    *database
	// signingKey is the UID of the hub's Secret before the uninstall.
	signingKey string
}

var passed int

func TestLifeOfAService(t *testing.T) {
	serveStore(t)
	s := &scenario{}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) {
			step.run(s, t)
			if !t.Failed() {
				passed++
			}
		}) {
			describeNode(t)
			if step.onFailure == stop {
				return
			}
		}
	}
}

// TestMain counts a step that was not reached as failed.
func TestMain(m *testing.M) {
	if state == "" {
		fmt.Fprintln(os.Stderr, `These tests change the cluster that they find. Run them with "make e2e".`)
		os.Exit(2)
	}
	code := m.Run()
	fmt.Printf("%d passed, %d failed\n", passed, len(steps)-passed)
	if passed < len(steps) {
		code = max(code, 1)
	}
	os.Exit(code)
}

func describeNode(t *testing.T) {
	for _, args := range [][]string{
		{"get", "pods", "--all-namespaces"},
		{"get", "events", "--all-namespaces", "--field-selector=type=Warning"},
		{"get", "dataplanes,managedservices,serviceoperations,dispositions", "--namespace", project, "--output=yaml"},
	} {
		output, err := operator.try(t, args...)
		t.Logf("kubectl %v: %v\n%s", args, err, output)
	}
}
