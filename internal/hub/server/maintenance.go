package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func snapshotCommand(ctx context.Context) *cobra.Command {
	command := &cobra.Command{Use: "snapshot FILE", Short: "Save a snapshot of the hub's running etcd", Args: cobra.ExactArgs(1)}
	return withRunningEtcd(ctx, command, func(client *clientv3.Client, args []string) error {
		if err := storage.SaveSnapshot(ctx, client, args[0]); err != nil {
			return fmt.Errorf("cannot save %s: %w", args[0], err)
		}
		fmt.Fprintln(command.OutOrStdout(), "Saved", args[0])
		return nil
	})
}

func defragmentCommand(ctx context.Context) *cobra.Command {
	command := &cobra.Command{Use: "defragment", Short: "Compact and defragment the hub's running etcd, and lift its quota alarm", Args: cobra.NoArgs}
	return withRunningEtcd(ctx, command, func(client *clientv3.Client, _ []string) error {
		return storage.Reclaim(ctx, client, func(endpoint string, after storage.Space) {
			fmt.Fprintf(command.OutOrStdout(), "%s takes %d of %d bytes\n", endpoint, after.Size, after.Quota)
		})
	})
}

func withRunningEtcd(ctx context.Context, command *cobra.Command, run func(*clientv3.Client, []string) error) *cobra.Command {
	var dataDir string
	var transport storagebackend.TransportConfig
	flags := command.Flags()
	flags.StringVar(&dataDir, "data-dir", defaultDataDir, "The --data-dir of a running hub with an embedded etcd.")
	flags.StringSliceVar(&transport.ServerList, "etcd-servers", nil, "Every member of an external etcd.")
	addEtcdTLSFlags(flags, &transport)
	command.MarkFlagsMutuallyExclusive("data-dir", "etcd-servers")

	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(transport.ServerList) == 0 {
			endpoint, err := storage.EmbeddedEndpoint(dataDir)
			if err != nil {
				return err
			}
			transport.ServerList = []string{endpoint}
		}
		client, err := storage.Connect(ctx, transport)
		if err != nil {
			return err
		}
		defer client.Close()
		return run(client, args)
	}
	return command
}

func addEtcdTLSFlags(flags *pflag.FlagSet, transport *storagebackend.TransportConfig) {
	flags.StringVar(&transport.TrustedCAFile, "etcd-cafile", "", "Authority of the members' certificates.")
	flags.StringVar(&transport.CertFile, "etcd-certfile", "", "Client certificate.")
	flags.StringVar(&transport.KeyFile, "etcd-keyfile", "", "Key of the client certificate.")
}

type restoreOptions struct {
	dataDir  string
	member   storage.Member
	revision int64
	// tls is for fetching the snapshot from a snapshotter.
	tls storagebackend.TransportConfig
}

func restoreCommand(ctx context.Context) *cobra.Command {
	var o restoreOptions
	command := &cobra.Command{
		Use:   "restore FILE|URL",
		Short: "Restore the embedded etcd, or one member of an external etcd, from a snapshot",
		Long: "Restores the embedded etcd, or one member of an external etcd, from a snapshot. Stop the hub and every member first.\n" +
			"The data that was there is moved aside. The next hub to lead completes the restore.\n" +
			"An https URL names a file of a snapshotter, and needs the --etcd-*file flags.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			aside, err := o.restore(ctx, args[0])
			if aside != "" {
				fmt.Fprintln(command.OutOrStdout(), "The earlier data is in", aside)
			}
			if err == nil {
				fmt.Fprintf(command.OutOrStdout(), "Restored at revision %d. Once the hub runs, list the grants to confirm:\n"+
					"  kubectl get servicedataplanegrants -A -l %s\n", o.revision, v1alpha1.LabelConfirmAfterRestore)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.dataDir, "data-dir", defaultDataDir, "The --data-dir of a hub with an embedded etcd.")
	flags.StringVar(&o.member.Dir, "member-dir", "", "The --data-dir of an external member.")
	flags.StringVar(&o.member.Name, "name", "", "That member's --name.")
	flags.StringSliceVar(&o.member.PeerURLs, "initial-advertise-peer-urls", nil, "That member's flag of this name.")
	flags.StringVar(&o.member.InitialCluster, "initial-cluster", "", "That member's flag of this name.")
	flags.Int64Var(&o.revision, "revision", 0,
		"Revision to continue from: the time in nanoseconds, which is the default. Several members must all be given the same.")
	addEtcdTLSFlags(flags, &o.tls)
	command.MarkFlagsMutuallyExclusive("data-dir", "member-dir")
	command.MarkFlagsRequiredTogether("member-dir", "name", "initial-advertise-peer-urls", "initial-cluster")
	return command
}

func (o *restoreOptions) restore(ctx context.Context, source string) (aside string, err error) {
	if !strings.HasPrefix(source, "https://") {
		return o.restoreFile(source)
	}
	file, err := os.CreateTemp("", "snapshot")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(storage.FetchSnapshot(ctx, source, o.tls, file), file.Close()); err != nil {
		return "", fmt.Errorf("cannot fetch %s: %w", source, err)
	}
	return o.restoreFile(file.Name())
}

func (o *restoreOptions) restoreFile(file string) (aside string, err error) {
	if o.revision == 0 {
		if strings.Contains(o.member.InitialCluster, ",") {
			return "", fmt.Errorf("every member must continue from one revision; give each of them --revision=%d", storage.RevisionAt(time.Now()))
		}
		o.revision = storage.RevisionAt(time.Now())
	}
	if o.member.Name == "" {
		return storage.RestoreEmbedded(file, o.revision, o.dataDir)
	}
	// A new cluster ID keeps out a member that was not restored, or was restored at another revision.
	o.member.ClusterToken = fmt.Sprint("servicehub-", o.revision)
	return storage.RestoreMember(file, o.revision, o.member)
}
