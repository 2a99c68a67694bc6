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
	"testing"

	"github.com/servicehub/servicehub/test/sandboxtest"
)

// defaultParallelism bounds the live clusters. Tests spend part of their time waiting, so more of them can
// run than there are cores.
const defaultParallelism = "8"

func TestMain(m *testing.M) {
	runAsProgram()
	if err := flag.Set("test.parallel", defaultParallelism); err != nil {
		log.Fatal(err)
	}
	sandboxtest.Main(func() int {
		defer stopShared()
		return m.Run()
	})
}
