package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/client/console"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

const defaultDir = ".sandbox"

var readyText = template.Must(template.New("").Parse(`
sandbox ready

Real:      kube-apiserver, kube-controller-manager, etcd, the hub and the runners.
{{- with .PostgreSQL}}
           The databases are PostgreSQL {{.}}, whichever image a service names.
{{- end}}
Simulated: Kube-DC, Cluster API, Kamaji, Sveltos, CloudNativePG and the network.
{{- if not .PostgreSQL}}
           No database runs.{{with .Advice}} {{.}}{{end}}
{{- end}}

The console, as the operator:

  {{.Console}}

In a second terminal, try:

  source {{.Env}}
  kubectl --context acme-prod-admin get dataplanes,servicedataplanegrants,managedservices,dispositions
  kubectl --context acme-prod-admin get dataplanes -n globex-dev   # Forbidden
  kubectl get servicedataplanes                                    # as the operator
  kubectl dataplane grant db-cluster --context globex-dev-admin    # register a cluster
  kubectl dataplane console --context acme-prod-developer          # the console, in another role
  kubectl config get-contexts
{{- if .PostgreSQL}}
  sandbox psql acme-prod/orders-db -- -c 'SELECT * FROM orders'
{{- end}}

Logs are in {{.Logs}}. Ctrl-C stops everything and keeps the state.
`))

func upCommand() *cobra.Command {
	var options sandbox.Options
	var postgreSQL string
	cmd := &cobra.Command{
		Use:                   "up [--dir DIR] [--crd-dir DIR] [--replicas N] [--postgresql DIR|none] [-- HUB FLAGS]",
		Short:                 "Run the sandbox in the foreground",
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; flags for the hub go after --", args[0])
			}
			if options.Replicas < 1 {
				return fmt.Errorf("--replicas must be at least 1, not %d", options.Replicas)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, hubFlags []string) error {
			options.HubFlags = hubFlags
			if postgreSQL != "none" {
				options.PostgreSQL = &postgres.Source{Dir: postgreSQL}
			}
			return up(cmd, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Dir, "dir", defaultDir, "folder for the kubeconfig, logs and state")
	flags.StringVar(&options.CRDDir, "crd-dir", "", "folder of upstream CRDs to load in place of the stand-ins")
	flags.IntVar(&options.Replicas, "replicas", 1, "number of hub processes; several share an external etcd")
	flags.StringVar(&postgreSQL, "postgresql", "", "folder of PostgreSQL's programs, or none to simulate the databases (default: the machine's, else conda-forge's)")
	addVersionFlag(cmd, &options.KubernetesVersion)
	return cmd
}

func up(cmd *cobra.Command, options sandbox.Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	options.BinDir, options.Progress = filepath.Dir(self), out

	running, err := sandbox.Start(ctx, options)
	if err == nil {
		err = serve(ctx, running, options, out)
		running.Stop()
	}
	if ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(out, "sandbox stopped")
	return nil
}

// serve says what to try, and serves the console until ctx ends.
func serve(ctx context.Context, running *sandbox.Sandbox, options sandbox.Options, out io.Writer) error {
	local, err := console.Listen(running.OperatorConfig(), 0)
	if err != nil {
		return err
	}
	facts := struct{ PostgreSQL, Advice, Console, Env, Logs string }{
		PostgreSQL: running.PostgreSQL(), Console: local.URL(), Env: sandbox.ShellQuote(filepath.Join(running.Dir(), "env")), Logs: filepath.Join(options.Dir, "logs"),
	}
	if options.PostgreSQL != nil {
		facts.Advice = sandbox.HowToGetPostgreSQL
	}
	// In one write, whoever waits for "sandbox ready" has the address too. The sandbox is of use even if its output is closed.
	var text bytes.Buffer
	if err := readyText.Execute(&text, facts); err != nil {
		return err
	}
	_, _ = text.WriteTo(out)
	return local.Serve(ctx)
}
