// Package integration tests the built programs against real Kubernetes servers.
//
// Most tests share one sandbox and take a Project each:
//
//	t.Parallel()
//	project := sharedEnv(t).newProject(t)
//	cluster := project.activeCluster(t, "db")
//
// A test that needs other hub flags, disturbs the hub or edits the shipped
// catalog takes a privateEnv instead, and one that needs rows the databaseEnv.
package integration

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"

	"github.com/servicehub/servicehub/test/sandboxtest"
)

// testsPerCore is above one because tests spend part of their time waiting. More would make the run
// longer: each test would live longer, and its servers cost processor time while they are idle.
const testsPerCore = 2.5

func TestMain(m *testing.M) {
	runAsProgram()
	if err := flag.Set("test.parallel", strconv.Itoa(min(int(testsPerCore*float64(runtime.NumCPU())), 8))); err != nil {
		log.Fatal(err)
	}
	sandboxtest.Main(func() int {
		defer stopShared()
		return m.Run()
	})
}
