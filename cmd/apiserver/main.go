// Command apiserver is the hub.
package main

import (
	"fmt"
	"os"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"

	_ "github.com/servicehub/servicehub/internal/family/shipped"
	"github.com/servicehub/servicehub/internal/hub/server"
)

func main() {
	if err := cli.RunNoErrOutput(server.NewCommand(genericapiserver.SetupSignalContext())); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
