// Package cli is "kubectl dataplane". It acts with the caller's own rights,
// through the public API, and keeps no state.
package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/servicehub/servicehub/internal/program/version"
)

// completerName is the program that kubectl runs for completions. It can be a symbolic link to the plugin.
const completerName = "kubectl_complete-dataplane"

// Run carries out a command line, which starts with the program's name, and returns the exit code.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	args := commandLine[1:]
	if filepath.Base(commandLine[0]) == completerName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	s := newSession(streams)
	root := newRoot(s)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	p := explain(err)
	if !s.started && p.code == exitFailed {
		p = misuse("%v", err)
	}
	if p.code == exitMisuse && p.fix == "" {
		p.fix = "See: " + command.CommandPath() + " --help"
	}
	s.log.line("%s %s", s.log.paint(red, "error:"), p.message)
	if p.fix != "" {
		s.log.line("%s", p.fix)
	}
	return p.code
}

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-dataplane",
		Short: "Run managed services on tenant clusters",
		Long: `Register tenant clusters as data planes, and run managed services on them, with your own rights.

Exit codes: 0 done, 1 failed, 2 bad command line, 3 not ready, 4 not confirmed.`,
		Example: `  kubectl dataplane grant db-cluster -n acme-prod
  kubectl dataplane service create orders-db --plan postgresql-tenant-dev -n acme-prod
  kubectl dataplane console`,
		Version:           version.Version,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl dataplane"},
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	s.flags.AddFlags(root.PersistentFlags())
	root.Flags().Bool("version", false, "Print the version and exit.")
	root.SetUsageTemplate(usageTemplate)
	completeFlag(root, "context", s.completeContexts)
	completeFlag(root, "namespace", s.online(s.completeNamespaces))

	addGroup(root, "For databases:", consoleCommand(s), serviceCommand(s))
	addGroup(root, "For clusters:", grantCommand(s), statusCommand(s), withdrawCommand(s), reinstateCommand(s))
	addGroup(root, "For operators:", heldCommand(s), resolveCommand(s), qualifyCommand(s), rolloutCommand(s))
	root.AddCommand(&cobra.Command{
		Use: "options", Short: "List the kubectl flags that every command takes", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) { command.Print(root.PersistentFlags().FlagUsagesWrapped(100)) },
	})
	return root
}

func addGroup(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		parent.AddCommand(command)
	}
}

// usageTemplate leaves kubectl's two dozen flags to "options", as kubectl does.
const usageTemplate = `Usage:
  {{if .Runnable}}{{.UseLine}}{{else}}{{.CommandPath}} COMMAND [flags]{{end}}
{{range $group := .Groups}}
{{.Title}}{{range $.Commands}}{{if eq .GroupID $group.ID}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{end}}{{if .HasExample}}
Examples:
{{.Example}}
{{end}}
Flags:
{{.LocalNonPersistentFlags.FlagUsagesWrapped 100}}
For kubectl's own flags, such as -n and --context, see: kubectl dataplane options
`

// oneArgument names what is missing, which cobra's own checks do not.
func oneArgument(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return misuse("%s takes one argument, %s", command.Name(), what)
		}
		return nil
	}
}
