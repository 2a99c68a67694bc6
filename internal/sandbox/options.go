package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/servicehub/servicehub/internal/sandbox/kubebin"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// Seed says what a sandbox holds after its first start.
type Seed int

const (
	// SeedDemo is the catalog, two Projects and a running service.
	SeedDemo Seed = iota
	// SeedCatalog is the admission policies, ClusterProfiles and catalog.
	SeedCatalog
	// SeedNothing is only the hub and its roles.
	SeedNothing
)

// Options configures a sandbox. Only Dir and BinDir are required.
type Options struct {
	// Dir holds the kubeconfig, logs and state.
	Dir string
	// BinDir holds the programs apiserver, runner and sandbox.
	BinDir string
	// CRDDir holds CRDs that take the place of the stand-ins.
	CRDDir string
	// KubernetesVersion selects the programs to fetch.
	KubernetesVersion string
	// PostgreSQL says where to find the programs of real databases. If it is nil, or names no folder
	// or version and none is found, the databases are simulated, which is faster.
	PostgreSQL *postgres.Source
	// Replicas is the number of hub processes; 0 means 1.
	Replicas int
	// EtcdMembers gives the hub an external etcd of that size. With 0, one
	// replica embeds its own and several share three members.
	EtcdMembers int
	// HubFlags come last on the hub's command line.
	HubFlags []string
	// APIServerFlags come last on the command line of the management cluster's API server.
	APIServerFlags []string
	// HubEnv comes last in the hub's environment.
	HubEnv []string
	Seed   Seed
	// Unattended runs no controller manager and plays neither Kube-DC nor Sveltos:
	// the caller writes every object of its Projects and clusters.
	Unattended bool
	// DurableEtcd gives the management cluster an etcd that is a process of its
	// own and syncs every write, as the hub's does. It needs Unattended.
	DurableEtcd bool
	// Lean makes the Kubernetes programs cheaper to run many at a time. They use
	// one core and more memory, and omit API groups that servicehub never calls.
	Lean bool
	// WithoutClusterAPI leaves the Cluster API and Kamaji CRDs out until
	// InstallClusterAPI is called.
	WithoutClusterAPI bool
	// Progress receives a line for each step of start-up.
	Progress io.Writer
}

func (o *Options) complete() (err error) {
	o.Replicas = max(o.Replicas, 1)
	if o.DurableEtcd && !o.Unattended {
		return errors.New("tenant clusters cannot use a durable etcd: set Unattended too")
	}
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	if o.BinDir, err = filepath.Abs(o.BinDir); err != nil {
		return err
	}
	for _, name := range []string{"apiserver", "runner"} {
		if _, err := exec.LookPath(o.program(name)); err != nil {
			return fmt.Errorf("%s must be installed beside the sandbox program (run make build): %w", name, err)
		}
	}
	return nil
}

func (o *Options) program(name string) string { return filepath.Join(o.BinDir, name) }

func (o *Options) kubernetes() kubebin.Source {
	return kubebin.Source{Version: o.KubernetesVersion, Progress: o.Progress}
}

// hubFlag returns what follows the last --name= among HubFlags.
func (o *Options) hubFlag(name string) (value string, given bool) {
	for _, flag := range o.HubFlags {
		if key, rest, _ := strings.Cut(flag, "="); key == "--"+name {
			value, given = rest, true
		}
	}
	return value, given
}

// registers is false if the hub's registrar is turned off.
func (o *Options) registers() bool {
	flag, _ := o.hubFlag("registrar")
	enabled, err := strconv.ParseBool(flag)
	return err != nil || enabled
}
