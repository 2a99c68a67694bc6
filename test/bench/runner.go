package main

import (
	"context"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/protocol"
)

// runner is a fake that answers the hub at once, and sends heartbeats as often as the real
// one. It verifies each instruction, and reports a healthy engine without running one.
type runner struct {
	tenant *tenanttest.Tenant
	// instructed receives the time at which a new instruction was verified.
	instructed chan time.Time
	applied    map[types.UID]string
	// backups is the number of daily backups that each instance has taken before today.
	backups int
}

func (r *runner) run(ctx context.Context) {
	var beats <-chan time.Time
	var trust protocol.Trust
	var enrolledBy string
	for {
		changed := r.tenant.Changed()
		if payload := r.tenant.Payload(protocol.Ref{Kind: protocol.KindTrust}); payload != enrolledBy {
			if offered, err := protocol.ParseTrust(payload); err == nil {
				trust, enrolledBy, beats = offered, payload, time.Tick(offered.HeartbeatInterval())
				r.enrol(trust)
			}
		}
		r.applyInstructions(trust)
		select {
		case <-changed:
		case <-beats:
			r.tenant.Beat(trust.Audience.Generation, time.Now())
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) enrol(trust protocol.Trust) {
	r.tenant.Put(protocol.Ref{Kind: protocol.KindPin}, protocol.Encode(protocol.Pin{Audience: trust.Audience}))
	r.tenant.Beat(trust.Audience.Generation, time.Now())
	r.tenant.Put(protocol.Ref{Kind: protocol.KindReport}, protocol.Encode(tenanttest.HealthyReport(trust)))
}

func (r *runner) applyInstructions(trust protocol.Trust) {
	for _, object := range r.tenant.Paths() {
		ref, _ := protocol.ParseRef(path.Base(object))
		if ref.Kind != protocol.KindInstruction {
			continue
		}
		token := r.tenant.Payload(ref)
		if token == r.applied[ref.Instance] {
			continue
		}
		signed, err := protocol.Verify(token, trust.Keys)
		if err != nil || signed.Audience != trust.Audience {
			continue
		}
		if r.applied[ref.Instance] == "" {
			signalNow(r.instructed)
		}
		r.applied[ref.Instance] = token
		r.tenant.Put(protocol.Ref{Kind: protocol.KindStatus, Instance: ref.Instance}, protocol.Encode(r.healthyStatus(signed.Instruction)))
	}
}

func (r *runner) healthyStatus(i protocol.Instruction) protocol.InstanceStatus {
	status := protocol.InstanceStatus{
		AcceptedSequence: i.Sequence, AppliedSequence: i.Sequence, AppliedRevision: i.Revision,
		Engine: &protocol.Engine{
			Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(),
			UID: i.Instance.UID, Version: i.EngineVersion, ReadyInstances: i.Size.Instances, Primary: 1,
		},
	}
	for _, b := range i.Bindings {
		status.Bindings = append(status.Bindings, protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Passed(), Version: 1})
	}
	const day = 24 * time.Hour
	var backups []protocol.PublishedBackup
	for at := time.Now().UTC().Truncate(day); len(backups) < r.backups; at = at.Add(-day) {
		backups = append(backups, protocol.PublishedBackup{
			Key: protocol.BackupKey(at.Format("20060102150405")), ID: at.Format("20060102T150405"), Phase: protocol.BackupCompleted, StartedAt: at, CompletedAt: at,
		})
	}
	if len(backups) > 0 {
		status.Publication = protocol.NewPublication(backups)
	}
	return status
}
