package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/storage"
)

const replaceTimeout = 30 * time.Second

// replace removes the member from the cluster and adds it again, which gives it a new ID. Both changes
// need a majority without this member. It may be repeated after a failure at any point.
func (c *Config) replace(ctx context.Context, views []view) error {
	servers := c.clientURLsOfPeers(views)
	if len(servers) == 0 {
		return errors.New("no peer serves clients yet")
	}
	ctx, cancel := context.WithTimeout(ctx, replaceTimeout)
	defer cancel()
	client, err := storage.Connect(ctx, storagebackend.TransportConfig{
		ServerList:    servers,
		TrustedCAFile: c.clientTLS.TrustedCAFile,
		CertFile:      c.clientTLS.CertFile,
		KeyFile:       c.clientTLS.KeyFile,
	})
	if err != nil {
		return err
	}
	defer client.Close()

	list, err := client.MemberList(ctx)
	if err != nil {
		return fmt.Errorf("listing the members: %w", err)
	}
	for _, old := range list.Members {
		if !c.isSelf(old.PeerURLs) {
			continue
		}
		if _, err := client.MemberRemove(ctx, old.ID); err != nil {
			return fmt.Errorf("removing the old member: %w", err)
		}
		klog.InfoS("Removed the member that lost its data", "id", types.ID(old.ID))
	}
	added, err := client.MemberAdd(ctx, c.self.PeerURLs)
	if err != nil {
		return fmt.Errorf("adding the new member: %w", err)
	}
	id := types.ID(added.Member.ID)
	klog.InfoS("Joining as a new member", "id", id)
	return c.awaitListed(ctx, id)
}

func (c *Config) clientURLsOfPeers(views []view) (urls []string) {
	for _, v := range views {
		for _, member := range v.members {
			if !c.isSelf(member.PeerURLs) {
				urls = append(urls, member.ClientURLs...)
			}
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// awaitListed waits until every peer knows the new ID. etcd takes its ID from
// the first peer that it asks, and one that lags would give it the removed ID.
func (c *Config) awaitListed(ctx context.Context, id types.ID) error {
	return wait.PollUntilContextCancel(ctx, retryPeriod, true, func(ctx context.Context) (bool, error) {
		views, err := c.askPeers(ctx)
		return !slices.ContainsFunc(views, func(v view) bool { return !v.awaits(id) }), err
	})
}
