package storage

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"
)

// RunSnapshotter runs a schedule outside the hub, and reports its state through etcd.
// It waits for an etcd that is down, and returns only when ctx ends.
func RunSnapshotter(ctx context.Context, s Schedule, etcd storagebackend.TransportConfig) {
	// The log is where an operator finds the names to restore from.
	earlier, _ := fs.Glob(os.DirFS(s.Dir), "*servicehub-*.db")
	for _, name := range earlier {
		klog.InfoS("Found a snapshot", "file", filepath.Join(s.Dir, name))
	}

	var client *clientv3.Client
	if wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if client, err = Connect(ctx, etcd); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot take a snapshot", "dir", s.Dir)
		}
		return err == nil, nil
	}) != nil {
		return
	}
	defer client.Close()

	s.repeat(ctx, func(ctx context.Context) {
		s.check(ctx, client)
		if err := s.Report(time.Now()).publish(ctx, client); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot report the newest snapshot to the hub")
		}
	})
}
