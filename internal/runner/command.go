package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/program/version"
)

type options struct {
	kubeconfig         string
	httpAddress        string
	finalBackupTimeout time.Duration
}

// NewCommand returns the runner program.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:           "runner",
		Short:         "Report on a tenant cluster and carry out the hub's signed instructions there",
		Version:       version.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return run(ctx, o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "Kubeconfig of the tenant cluster. Without it the pod's ServiceAccount is used.")
	flags.StringVar(&o.httpAddress, "http-address", ":8080", "Address of /livez, /healthz, /readyz and /metrics.")
	flags.DurationVar(&o.finalBackupTimeout, "final-backup-timeout", 6*time.Hour,
		"How long a deletion waits for its final backup before it retains the instance.")
	return command
}

func run(ctx context.Context, o options) error {
	if o.finalBackupTimeout <= 0 {
		return errors.New("--final-backup-timeout must be positive")
	}
	config, err := loadConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	r, err := New(config, o.finalBackupTimeout)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.httpAddress)
	if err != nil {
		return fmt.Errorf("--http-address: %w", err)
	}
	klog.InfoS("Starting the runner", "version", version.Version, "address", listener.Addr())

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{Handler: r.Handler(), ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	r.Run(ctx)
	_ = server.Close() // Serve's own result tells whether it had failed
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	var config *rest.Config
	var err error
	if kubeconfig == "" {
		if config, err = rest.InClusterConfig(); err != nil {
			return nil, fmt.Errorf("outside a pod, give --kubeconfig: %w", err)
		}
	} else if config, err = clientcmd.BuildConfigFromFlags("", kubeconfig); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.UserAgent = "servicehub-runner/" + version.Version
	config.WarningHandler = rest.NewWarningWriter(os.Stderr, rest.WarningWriterOptions{Deduplicate: true})
	// The worker count bounds the load. A shared client-side limit would let many
	// instances delay the heartbeat.
	config.QPS = -1
	return config, nil
}
