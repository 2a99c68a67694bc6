// Command runner is the hub's agent in a tenant cluster.
package main

import (
	"fmt"
	"os"

	"k8s.io/component-base/cli"

	_ "github.com/servicehub/servicehub/internal/family/shipped"
	"github.com/servicehub/servicehub/internal/runner"
)

func main() {
	if err := cli.RunNoErrOutput(runner.NewCommand()); err != nil {
		fmt.Fprintln(os.Stderr, "runner:", err)
		os.Exit(1)
	}
}
