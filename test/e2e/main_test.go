//go:build e2e

// Package e2e installs the chart on a real cluster and takes real PostgreSQL through
// its life there. "make e2e" starts the cluster and runs this inside it.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// step is one check. It starts from what the earlier steps of its scenario left.
type step struct {
	name string
	run  func(*testing.T)
}

// scenario is a list of steps that needs no other scenario.
type scenario struct {
	name  string
	steps []step
	// ownCluster is for a scenario that installs the platform in its own way.
	ownCluster bool
}

var scenarios = []scenario{
	{name: "service", steps: new(serviceScenario).steps()},
	{name: "drain", steps: new(drainScenario).steps()},
	{name: "settings", steps: new(settingsScenario).steps()},
	{name: "backups", steps: new(backupsScenario).steps()},
	{name: "recovery", steps: new(recoveryScenario).steps()},
	{name: "storage", steps: new(storageScenario).steps()},
	{name: "corrections", steps: new(correctionsScenario).steps()},
	{name: "switchover", steps: new(switchoverScenario).steps()},
	{name: "failover", steps: new(failoverScenario).steps()},
	{name: "operations", steps: new(operationsScenario).steps()},
	{name: "commands", steps: new(commandsScenario).steps()},
	{name: "major", steps: new(majorScenario).steps()},
	{name: "plugin", steps: new(pluginScenario).steps()},
	// This one removes the platform, and so is the last on its cluster.
	{name: "chart", steps: new(chartScenario).steps()},
	{name: "delivery", steps: new(deliveryScenario).steps(), ownCluster: true},
	{name: "upgrade", steps: new(upgradeScenario).steps(), ownCluster: true},
}

var (
	printPlan = flag.Bool("plan", false, "Print the scenarios that share a cluster, a line for each cluster, and run nothing.")
	tallyFile = flag.String("tally", os.DevNull, "Append the numbers of passed and failed steps to this file.")

	// chosen are the scenarios that the arguments name, or all.
	chosen []scenario
	passed int
)

func TestScenarios(t *testing.T) {
	serveStore(t)
	provisionVolumes(t)
	playKubeDC(t)
	runSveltos(t)
	if !chosen[0].ownCluster && !runSteps(t, platformSteps) {
		return
	}
	for _, s := range chosen {
		t.Run(s.name, func(t *testing.T) {
			if !s.ownCluster {
				resetCluster(t)
			}
			runSteps(t, s.steps)
		})
	}
}

// runSteps goes on after a step that has failed a check, but not after one that has ended early.
func runSteps(t *testing.T, steps []step) bool {
	for _, step := range steps {
		ended := false
		if t.Run(step.name, func(t *testing.T) { step.run(t); ended = true }) {
			passed++
		} else if !ended {
			describeCluster(t)
			return false
		}
	}
	return true
}

func TestMain(m *testing.M) {
	flag.Parse()
	clusters, err := planClusters(flag.Args())
	switch {
	case err != nil:
		exit(err)
	case *printPlan:
		for _, cluster := range clusters {
			fmt.Println(strings.Join(namesOf(cluster), " "))
		}
		return
	case state == "" || len(clusters) > 1:
		exit(`These tests change the cluster that they find, and some need a new one. Run them with "make e2e".`)
	}
	chosen = clusters[0]
	code := m.Run()
	if err := writeTally(); err != nil {
		exit(err)
	}
	os.Exit(code)
}

func exit(cause any) {
	fmt.Fprintln(os.Stderr, cause)
	os.Exit(2)
}

func namesOf(scenarios []scenario) (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func planClusters(names []string) (clusters [][]scenario, err error) {
	known := namesOf(scenarios)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	for _, s := range scenarios {
		switch {
		case len(names) > 0 && !slices.Contains(names, s.name):
		case s.ownCluster || len(clusters) == 0:
			clusters = append(clusters, []scenario{s})
		default:
			clusters[0] = append(clusters[0], s)
		}
	}
	return clusters, nil
}

// writeTally counts a step that was not reached as failed.
func writeTally() error {
	total := 0
	if !chosen[0].ownCluster {
		total = len(platformSteps)
	}
	for _, s := range chosen {
		total += len(s.steps)
	}
	file, err := os.OpenFile(*tallyFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(file, passed, total-passed); err != nil {
		return err
	}
	return file.Close()
}

func describeCluster(t *testing.T) {
	const conditions = `--output=jsonpath={range .items[*]}{.kind} {.metadata.name} {.status.phase} {.status.message}{.status.phaseReason}{"\n"}` +
		`{range .status.conditions[*]}  {.type}={.status} {.reason} {.message}{"\n"}{end}{end}`
	for _, args := range [][]string{
		{"get", "pods,persistentvolumeclaims", "--output=wide"},
		{"get", "managedservices,serviceoperations", conditions},
		{"get", "dataplanes", `--output=jsonpath={range .items[*]}{.status.phase} {.status.blockers}{end}`},
		{"get", "clusters.postgresql.cnpg.io", conditions},
		{"get", "clustersummaries", `--output=jsonpath={range .items[*]}{.metadata.name} {.status.featureSummaries}{"\n"}{end}`},
	} {
		output, err := operator.with(args...).try(t, "--all-namespaces")
		t.Logf("%s: %v\n%s", args[1], err, output)
	}
}
