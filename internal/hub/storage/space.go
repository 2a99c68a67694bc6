package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Space is how full one member is, in bytes.
type Space struct {
	// Size counts against the Quota. InUse is what defragmentation would leave of it.
	Size, InUse, Quota int64
	// Alarm means that etcd refuses writes for lack of space.
	Alarm bool
}

// hasRoom requires a tenth of the quota to be free. With less, the next writes would raise the alarm
// again.
func (s Space) hasRoom() bool {
	return s.Quota <= 0 || s.Size <= s.Quota/10*9
}

// SpaceOf returns how full the member at an endpoint is.
func SpaceOf(ctx context.Context, client *clientv3.Client, endpoint string) (Space, error) {
	status, err := client.Status(ctx, endpoint)
	if err != nil {
		return Space{}, fmt.Errorf("asking %s for its status: %w", endpoint, err)
	}
	alarm := slices.ContainsFunc(status.Errors, func(e string) bool { return strings.Contains(e, etcdserverpb.AlarmType_NOSPACE.String()) })
	return Space{Size: status.DbSize, InUse: status.DbSizeInUse, Quota: status.DbSizeQuota, Alarm: alarm}, nil
}

// Reclaim discards etcd's history, defragments one member after the other, and
// lifts the quota alarm if all then have room. It works while writes are refused.
func Reclaim(ctx context.Context, client *clientv3.Client, done func(endpoint string, after Space)) error {
	now, err := client.Get(ctx, "/", clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("reading the revision: %w", err)
	}
	if _, err := client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	var full error
	for _, endpoint := range client.Endpoints() {
		if _, err := client.Defragment(ctx, endpoint); err != nil {
			return fmt.Errorf("defragmenting %s: %w", endpoint, err)
		}
		after, err := SpaceOf(ctx, client, endpoint)
		if err != nil {
			return err
		}
		done(endpoint, after)
		if !after.hasRoom() {
			full = fmt.Errorf("%s still takes %d bytes, over nine tenths of its quota of %d: delete objects or raise the quota, then run this again", endpoint, after.Size, after.Quota)
		}
	}
	if full != nil {
		return full
	}
	return disarm(ctx, client)
}

// disarm lifts the quota alarms, but no corruption alarm.
func disarm(ctx context.Context, client *clientv3.Client) error {
	raised, err := client.AlarmList(ctx)
	if err != nil {
		return fmt.Errorf("listing the alarms: %w", err)
	}
	for _, alarm := range raised.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("lifting the quota alarm: %w", err)
		}
	}
	return nil
}
