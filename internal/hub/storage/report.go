package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// reportKey is outside --etcd-prefix, because a snapshot is of the whole etcd.
const reportKey = "/servicehub-snapshots"

// Report is the state of a Schedule. The snapshotter keeps it in etcd, so that
// the hub can export it without access to the snapshots' volume.
type Report struct {
	// Interval is zero if no snapshots are scheduled.
	Interval time.Duration `json:"interval"`
	// Newest is zero if no snapshot can be read.
	Newest time.Time `json:"newest,omitzero"`
}

// ReadReport returns the zero Report if no snapshotter has written one.
func ReadReport(ctx context.Context, etcd clientv3.KV) (report Report, err error) {
	reply, err := etcd.Get(ctx, reportKey)
	if err != nil || len(reply.Kvs) == 0 {
		return report, err
	}
	if err := json.Unmarshal(reply.Kvs[0].Value, &report); err != nil {
		return Report{}, fmt.Errorf("decoding %s: %w", reportKey, err)
	}
	return report, nil
}

// publish writes the report, unless etcd has it already.
func (r Report) publish(ctx context.Context, etcd clientv3.KV) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if stored, err := ReadReport(ctx, etcd); err == nil && stored.Interval == r.Interval && stored.Newest.Equal(r.Newest) {
		return nil
	}
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	_, err = etcd.Put(ctx, reportKey, string(value))
	return err
}
