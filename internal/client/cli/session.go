package cli

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/internal/client/jobs"
)

// session is one run of the plugin.
type session struct {
	flags *genericclioptions.ConfigFlags
	in    io.Reader
	// out gets the result; log gets questions, progress and errors.
	out, log *screen
	// started is set once the command line has been accepted. An earlier error is a usage error.
	started bool

	project jobs.Project
	// projectNamed is true if -n gave the Project, and false if the context did.
	projectNamed bool
	// warned has the server's warnings that have been shown.
	warned map[string]bool
}

func newSession(streams genericiooptions.IOStreams) *session {
	return &session{flags: genericclioptions.NewConfigFlags(true), in: streams.In, out: newScreen(streams.Out), log: newScreen(streams.ErrOut), warned: map[string]bool{}}
}

// connected returns a command's RunE.
func (s *session) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s.started = true
		if err := s.connect(); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
}

func (s *session) connect() error {
	namespace, named, err := s.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	config, err := s.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	if s.guessedServer(config.Host) {
		return failure("no kubeconfig names a cluster").withFix(pointAtManagement)
	}
	client, err := jobs.NewClient(config, s.warn)
	if err != nil {
		return err
	}
	s.project, s.projectNamed = client.In(namespace), named
	return nil
}

// warn shows each of the server's warnings once.
func (s *session) warn(text string) {
	if !s.warned[text] {
		s.warned[text] = true
		s.log.line("%s %s", s.log.paint(yellow, "Warning:"), text)
	}
}

// guessedServer is true if no context is set, and client-go has fallen back to its default of a local port.
func (s *session) guessedServer(host string) bool {
	guess := clientcmd.ClusterDefaults.Server
	raw, _ := s.flags.ToRawKubeConfigLoader().RawConfig() // it has been read without error before
	for _, named := range raw.Clusters {
		if named.Server == guess {
			return false
		}
	}
	return host == guess && *s.flags.APIServer == ""
}

// commandFor returns a command line about a cluster, for the user to copy.
func (s *session) commandFor(subcommand, cluster string) string {
	return "kubectl dataplane " + subcommand + " " + cluster + " -n " + s.project.Name
}

// confirmation is the --yes flag.
type confirmation struct{ yes bool }

func (c *confirmation) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask for confirmation.")
}

// ask takes any answer but yes as no, including the end of the input.
func (c confirmation) ask(s *session, question string) error {
	return c.expect(s, question+" [y/N]", func(answer string) bool { return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") })
}

// askName wants the name of what is about to be destroyed.
func (c confirmation) askName(s *session, name string) error {
	return c.expect(s, "To confirm, type "+name+":", func(answer string) bool { return answer == name })
}

func (c confirmation) expect(s *session, prompt string, confirms func(answer string) bool) error {
	if c.yes {
		return nil
	}
	s.log.print("%s ", prompt)
	answer, err := bufio.NewReader(s.in).ReadString('\n')
	if err != nil || !isTerminal(s.in) {
		s.log.line("")
	}
	if confirms(strings.TrimSpace(answer)) {
		return nil
	}
	declined := &problem{code: exitDeclined, message: "not confirmed; nothing was changed"}
	if err != nil {
		declined.fix = "To confirm without a question, add --yes."
	}
	return declined
}
