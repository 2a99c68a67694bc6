package member

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// ClusterState is a value of etcd's --initial-cluster-state.
type ClusterState string

const (
	// New lets etcd found a cluster.
	New ClusterState = embed.ClusterStateFlagNew
	// Existing lets etcd only resume from its data, or join its peers.
	Existing ClusterState = embed.ClusterStateFlagExisting
)

const retryPeriod = time.Second

var errMajorityLost = errors.New("another member has no data either, so the majority is lost; restore a snapshot")

// Prepare returns once etcd may start, with the state to start it in.
//
// A member with data starts at once. One without data waits until all its peers answer. It founds
// the cluster with them if none has seen it serve. Otherwise it joins them as a new member.
func (c *Config) Prepare(ctx context.Context) (state ClusterState, err error) {
	switch hasLog, err := c.hasLog(); {
	case err != nil:
		return "", err
	case hasLog:
		return Existing, nil
	}
	if err := c.moveRemainsAside(); err != nil {
		return "", err
	}
	stop, err := c.announceNoData()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stop()) }()

	var obstacle error
	err = wait.PollUntilContextCancel(ctx, retryPeriod, true, func(ctx context.Context) (bool, error) {
		var err error
		state, err = c.foundOrJoin(ctx)
		if err != nil && ctx.Err() == nil {
			if obstacle == nil || obstacle.Error() != err.Error() {
				klog.InfoS("This member has no data, and cannot start yet", "reason", err)
			}
			obstacle = err
		}
		return err == nil, nil
	})
	if err != nil {
		return "", errors.Join(obstacle, err)
	}
	return state, nil
}

func (c *Config) foundOrJoin(ctx context.Context) (ClusterState, error) {
	views, err := c.askPeers(ctx)
	if err != nil {
		return "", err
	}
	if mayFound(c.self.ID, views) {
		klog.InfoS("Founding the cluster")
		return New, nil
	}
	if slices.ContainsFunc(views, func(v view) bool { return v.noData }) {
		return "", errMajorityLost
	}
	return Existing, c.replace(ctx, views)
}

// mayFound reports whether each peer has no data, or has founded the cluster and still awaits this founder.
func mayFound(founder types.ID, views []view) bool {
	return !slices.ContainsFunc(views, func(v view) bool { return !v.noData && !v.awaits(founder) })
}

// hasLog applies etcd's own test for data, except that an unreadable folder does not count as empty.
func (c *Config) hasLog() (bool, error) {
	files, err := os.ReadDir(datadir.ToWALDir(c.dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	return slices.ContainsFunc(files, func(file fs.DirEntry) bool { return filepath.Ext(file.Name()) == ".wal" }), nil
}

// moveRemainsAside keeps etcd from opening a database whose log is gone.
func (c *Config) moveRemainsAside() error {
	dir := datadir.ToMemberDir(c.dataDir)
	if err := os.Rename(dir, fmt.Sprintf("%s.before-%d", dir, time.Now().UnixNano())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
