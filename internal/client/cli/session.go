package cli

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/internal/program/version"
	servicesclient "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// fieldManager must not start with "kubectl": Flux takes over such a manager's
// fields, and removes those that are not in Git.
const fieldManager = "servicehub-dataplane"

// session is one run of the plugin.
type session struct {
	flags *genericclioptions.ConfigFlags
	in    io.Reader
	// out gets the result; log gets questions, progress and errors.
	out, log *screen
	// started is set once the command line has been accepted. An earlier error is a usage error.
	started bool

	project string
	// projectNamed is true if -n gave the Project, and false if the context did.
	projectNamed bool
	config       *rest.Config
	hub          servicesclient.ServicesV1alpha1Interface
	objects      dynamic.Interface
}

func newSession(streams genericiooptions.IOStreams) *session {
	return &session{flags: genericclioptions.NewConfigFlags(true), in: streams.In, out: newScreen(streams.Out), log: newScreen(streams.ErrOut)}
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

func (s *session) connect() (err error) {
	if s.project, s.projectNamed, err = s.flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return err
	}
	if s.config, err = s.flags.ToRESTConfig(); err != nil {
		return err
	}
	if s.guessedServer() {
		return failure("no kubeconfig names a cluster").withFix(pointAtManagement)
	}
	s.config.UserAgent = fieldManager + "/" + version.Version
	s.config.QPS = -1 // requests are sent one at a time
	s.config.WarningHandler = &warnings{to: s.log, seen: map[string]bool{}}
	if s.hub, err = servicesclient.NewForConfig(s.config); err != nil {
		return err
	}
	s.objects, err = dynamic.NewForConfig(s.config)
	return err
}

// guessedServer is true if no context is set, and client-go has fallen back to its default of a local port.
func (s *session) guessedServer() bool {
	guess := clientcmd.ClusterDefaults.Server
	raw, _ := s.flags.ToRawKubeConfigLoader().RawConfig() // it has been read without error before
	for _, named := range raw.Clusters {
		if named.Server == guess {
			return false
		}
	}
	return s.config.Host == guess && *s.flags.APIServer == ""
}

// commandFor returns a command line about a cluster, for the user to copy.
func (s *session) commandFor(subcommand, cluster string) string {
	return "kubectl dataplane " + subcommand + " " + cluster + " -n " + s.project
}

// confirmation is the --yes flag.
type confirmation struct{ yes bool }

func (c *confirmation) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask for confirmation.")
}

// ask takes any answer but yes as no, including the end of the input.
func (c confirmation) ask(s *session, question string) error {
	if c.yes {
		return nil
	}
	s.log.print("%s [y/N] ", question)
	answer, err := bufio.NewReader(s.in).ReadString('\n')
	if err != nil || !isTerminal(s.in) {
		s.log.line("")
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	declined := &problem{code: exitDeclined, message: "not confirmed; nothing was changed"}
	if err != nil {
		declined.fix = "To confirm without a question, add --yes."
	}
	return declined
}

// warnings shows each of the server's warnings once.
type warnings struct {
	to   *screen
	seen map[string]bool
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	if text != "" && !w.seen[text] {
		w.seen[text] = true
		w.to.line("%s %s", w.to.paint(yellow, "Warning:"), text)
	}
}
