package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/servicehub/servicehub/internal/hub/storage"
)

func snapshotterCommand(ctx context.Context) *cobra.Command {
	var schedule storage.Schedule
	var etcd storagebackend.TransportConfig
	var address string
	command := &cobra.Command{
		Use:   "snapshotter",
		Short: "Take scheduled snapshots of an external etcd, in place of the hub",
		Long:  "Takes scheduled snapshots of an external etcd, in place of the hub. The hub still exports their age.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := validateSchedule(schedule); err != nil {
				return err
			}
			group, ctx := errgroup.WithContext(ctx)
			if address != "" {
				listener, err := net.Listen("tcp", address)
				if err != nil {
					return err
				}
				group.Go(func() error { return storage.ServeSnapshots(ctx, listener, schedule.Dir, etcd) })
			}
			storage.RunSnapshotter(ctx, schedule, etcd)
			return group.Wait()
		},
	}
	flags := command.Flags()
	addScheduleFlags(flags, &schedule)
	flags.StringSliceVar(&etcd.ServerList, "etcd-servers", nil, "Every member of the etcd.")
	addEtcdTLSFlags(flags, &etcd)
	flags.StringVar(&address, "listen", "",
		"Address at which to serve the snapshots to the command restore. It serves with --etcd-certfile, and admits the clients of --etcd-cafile.")
	cobra.CheckErr(command.MarkFlagRequired("snapshot-dir"))
	cobra.CheckErr(command.MarkFlagRequired("etcd-servers"))
	return command
}

func addScheduleFlags(flags *pflag.FlagSet, s *storage.Schedule) {
	flags.StringVar(&s.Dir, "snapshot-dir", "", "Folder for scheduled snapshots of etcd, which replicas may share. Without it this process takes none.")
	flags.DurationVar(&s.Interval, "snapshot-interval", time.Hour, "Time between snapshots.")
	flags.IntVar(&s.Keep, "snapshot-keep", 24, "Number of snapshots to keep in --snapshot-dir.")
}

func validateSchedule(s storage.Schedule) error {
	if s.Keep < 1 {
		return fmt.Errorf("--snapshot-keep is %d; it must be at least 1", s.Keep)
	}
	return atLeast("--snapshot-interval", s.Interval, time.Second)
}
