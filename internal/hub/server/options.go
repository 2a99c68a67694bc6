// Package server assembles the hub: the API server, its etcd, and the
// controllers that run as its post-start hooks.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/servicehub/servicehub/internal/hub/registrar/lifecycle"
	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/registry"
)

const (
	defaultDataDir      = "servicehub-data"
	defaultHubNamespace = "kube-dc-services"
	// minQuota leaves room for the catalog and one large write.
	minQuota = 4 << 20
)

// options are the hub's flags.
type options struct {
	serving *genericoptions.ServerRunOptions
	generic *genericoptions.RecommendedOptions

	dataDir            string
	quotaBytes         int64
	snapshots          storage.Schedule
	apiServiceCAFile   string
	hubNamespace       string
	operatorGroups     []string
	registrar          bool
	periods            lifecycle.Periods
	operationRetention time.Duration
	heartbeatTimeout   time.Duration
	memoryLimitBytes   int64
}

func newOptions() *options {
	o := &options{
		serving: genericoptions.NewServerRunOptions(),
		generic: genericoptions.NewRecommendedOptions("/servicehub", registry.Codecs.LegacyCodec(v1alpha1.SchemeGroupVersion)),
	}
	// Without it, every open watch delays a shutdown by a minute.
	o.serving.ShutdownWatchTerminationGracePeriod = 2 * time.Second
	// The aggregator has already queued each request, and a second flow-control controller
	// would write to the management cluster. Package fairshare divides the hub among Projects.
	o.generic.Features.EnablePriorityAndFairness = false
	// Without --tls-cert-file, a self-signed certificate is kept in memory.
	o.generic.SecureServing.ServerCert.CertDirectory = ""
	o.generic.SecureServing.BindPort = 8443
	addResourceQuota(o.generic)
	o.generic.ExtraAdmissionInitializers = admissionInitializers
	return o
}

func (o *options) flags() cliflag.NamedFlagSets {
	var sets cliflag.NamedFlagSets
	hub := sets.FlagSet("hub")
	hub.StringVar(&o.dataDir, "data-dir", defaultDataDir,
		"Folder of the embedded etcd, which runs when --etcd-servers is not set and serves one replica only.")
	hub.Int64Var(&o.quotaBytes, "embedded-etcd-quota-bytes", storage.DefaultQuota,
		"Size at which the embedded etcd refuses writes.")
	addScheduleFlags(hub, &o.snapshots)
	hub.StringVar(&o.apiServiceCAFile, "apiservice-ca-file", "",
		"Authority of --tls-cert-file. If set, the hub keeps it in the caBundle of its APIService.")
	hub.StringVar(&o.hubNamespace, "hub-namespace", defaultHubNamespace,
		"Namespace of the dispositions, the deployments and the signing key.")
	hub.StringSliceVar(&o.operatorGroups, "operator-groups", []string{user.SystemPrivilegedGroup},
		"Groups that may resolve dispositions, declare a plane lost, adopt catalog changes and remove the hub's finalizers.")
	hub.BoolVar(&o.registrar, "registrar", true,
		"Register clusters. When false, withdrawal, retirement and loss still run.")
	hub.DurationVar(&o.periods.RevocationGrace, "revocation-grace", 72*time.Hour,
		"Time from a withdrawal to the retirement of its plane. 0s retires at once.")
	hub.DurationVar(&o.periods.ReceiptWindow, "receipt-window", 120*time.Second,
		"Time to wait for deletion receipts once a Project is terminating or a cluster has changed.")
	hub.DurationVar(&o.periods.RetirementStall, "retirement-stall", 24*time.Hour,
		"Time after which a retirement with Active dispositions is reported as stalled.")
	hub.DurationVar(&o.periods.RecordRetention, "record-retention", 8760*time.Hour,
		"Time for which released dispositions and ended planes are kept.")
	hub.DurationVar(&o.operationRetention, "operation-retention", 720*time.Hour,
		"Time for which a finished operation is kept. One that is created again afterwards gets its earlier result, and does not run.")
	hub.DurationVar(&o.heartbeatTimeout, "heartbeat-timeout", time.Minute,
		"Time for which a runner may be silent before its plane stops taking services.")
	hub.Int64Var(&o.memoryLimitBytes, "memory-limit-bytes", 0,
		"Memory limit of the hub's container. The garbage collector aims to stay within four fifths of it, unless GOMEMLIMIT is set.")

	o.generic.AddFlags(sets.FlagSet("API server"))
	o.serving.AddUniversalFlags(sets.FlagSet("generic"))
	return sets
}

// complete lets --kubeconfig serve for authentication and authorization too.
func (o *options) complete() error {
	kubeconfig := o.generic.CoreAPI.CoreAPIKubeconfigPath
	o.generic.Authentication.RemoteKubeConfigFile = cmp.Or(o.generic.Authentication.RemoteKubeConfigFile, kubeconfig)
	o.generic.Authorization.RemoteKubeConfigFile = cmp.Or(o.generic.Authorization.RemoteKubeConfigFile, kubeconfig)
	return o.serving.ComponentGlobalsRegistry.Set()
}

// limitMemory leaves a fifth for what the Go runtime does not count, such as the kernel's buffers for thousands of connections.
// With no limit, the heap grows to twice its live size.
func (o *options) limitMemory() {
	if o.memoryLimitBytes > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(o.memoryLimitBytes / 5 * 4)
	}
}

// validate runs before anything is started, and returns the first fault.
func (o *options) validate() error {
	// The library requires --etcd-servers, but the embedded etcd has no address yet.
	generic, storage := *o.generic, *o.generic.Etcd
	generic.Etcd = &storage
	if o.embedsEtcd() {
		storage.StorageConfig.Transport.ServerList = []string{"embedded"}
	}
	return cmp.Or(o.validateHub(), o.validateStorage(), o.validateFiles(), cmp.Or(o.serving.Validate()...), cmp.Or(generic.Validate()...))
}

func (o *options) embedsEtcd() bool {
	return len(o.generic.Etcd.StorageConfig.Transport.ServerList) == 0
}

func (o *options) validateHub() error {
	if problems := validation.IsDNS1123Label(o.hubNamespace); len(problems) > 0 {
		return fmt.Errorf("--hub-namespace %q: %s", o.hubNamespace, strings.Join(problems, "; "))
	}
	if len(o.generic.Etcd.EtcdServersOverrides) > 0 {
		return errors.New("--etcd-servers-overrides is not supported: the ledger and the objects must share one etcd")
	}
	return cmp.Or(
		atLeast("--revocation-grace", o.periods.RevocationGrace, 0),
		atLeast("--receipt-window", o.periods.ReceiptWindow, 0),
		atLeast("--retirement-stall", o.periods.RetirementStall, 0),
		atLeast("--record-retention", o.periods.RecordRetention, 0),
		atLeast("--operation-retention", o.operationRetention, time.Second),
		atLeast("--heartbeat-timeout", o.heartbeatTimeout, time.Second),
	)
}

func (o *options) validateStorage() error {
	if o.quotaBytes < minQuota {
		return fmt.Errorf("--embedded-etcd-quota-bytes is %d; it must be at least %d", o.quotaBytes, minQuota)
	}
	return validateSchedule(o.snapshots)
}

func atLeast(flag string, value, least time.Duration) error {
	if value < least {
		return fmt.Errorf("%s is %s; it must be at least %s", flag, value, least)
	}
	return nil
}

func (o *options) validateFiles() error {
	certificate, etcd := o.generic.SecureServing.ServerCert.CertKey, o.generic.Etcd.StorageConfig.Transport
	kubeconfig := o.generic.CoreAPI.CoreAPIKubeconfigPath
	if kubeconfig == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return errors.New("--kubeconfig is required outside a cluster: it names the management cluster")
	}
	return cmp.Or(
		readable("--kubeconfig", kubeconfig),
		readable("--authentication-kubeconfig", o.generic.Authentication.RemoteKubeConfigFile),
		readable("--authorization-kubeconfig", o.generic.Authorization.RemoteKubeConfigFile),
		readable("--tls-cert-file", certificate.CertFile),
		readable("--tls-private-key-file", certificate.KeyFile),
		readable("--apiservice-ca-file", o.apiServiceCAFile),
		readable("--etcd-cafile", etcd.TrustedCAFile),
		readable("--etcd-certfile", etcd.CertFile),
		readable("--etcd-keyfile", etcd.KeyFile),
	)
}

func readable(flag, path string) error {
	if path == "" {
		return nil
	}
	if _, err := os.ReadFile(path); err != nil {
		return fmt.Errorf("cannot read %s: %w", flag, err)
	}
	return nil
}
