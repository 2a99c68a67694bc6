package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/console"
)

func consoleCommand(s *session) *cobra.Command {
	var noBrowser bool
	var port uint16
	command := &cobra.Command{
		Use:   "console",
		Short: "Open the web console, with your own rights",
		Long: `Serve the web console on 127.0.0.1, with the rights of your kubeconfig, until you press Ctrl-C.
Whoever has the printed address can act as you.`,
		Example: `  kubectl dataplane console
  kubectl dataplane console --no-browser --port 8080`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.connected(func(ctx context.Context, _ []string) error { return s.serveConsole(ctx, int(port), !noBrowser) }),
	}
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "Only print the address.")
	command.Flags().Uint16Var(&port, "port", 0, "The port to serve on. By default, a free one.")
	return command
}

func (s *session) serveConsole(ctx context.Context, port int, openBrowser bool) error {
	// A wrong context is easier to mend from an error here than from a page.
	if _, err := s.project.Hub.ServiceProjects().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return err
	}
	local, err := console.Listen(s.project.Config, port)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	s.log.line("The console runs at this address until you press Ctrl-C. Whoever has the address can act as you.")
	s.out.line("%s", local.URL())
	if openBrowser {
		// Some browsers' commands return only when their window is closed.
		go func() {
			browser.Stdout, browser.Stderr = io.Discard, io.Discard
			if err := browser.OpenURL(local.OneTimeURL()); err != nil {
				s.log.line("Cannot open a browser (%v). Open the address yourself.", err)
			}
		}()
	}
	return local.Serve(ctx)
}
