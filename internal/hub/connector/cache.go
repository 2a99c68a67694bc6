package connector

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

type fingerprint [sha256.Size]byte

func fingerprintOf(payload string) fingerprint { return sha256.Sum256([]byte(payload)) }

// message is one ConfigMap, parsed. Parsing happens outside the plane's lock,
// and the payload itself is not kept.
type message struct {
	ref     protocol.Ref
	deleted bool
	sum     fingerprint

	// Of these, only the one for ref.Kind is set, and only if err is nil.
	err       error
	pin       *protocol.Pin
	heartbeat protocol.Heartbeat
	report    *protocol.Report
	status    *protocol.InstanceStatus
	own       *protocol.Signed
	// claimed is the size stated by an instruction that fails to verify.
	claimed *protocol.Size
}

// parseMessage returns false for an object that is not part of the protocol.
func parseMessage(o *object, plane string, keys []ed25519.PublicKey) (message, bool) {
	ref, ok := protocol.ParseRef(o.Metadata.Name)
	if !ok {
		return message{}, false
	}
	payload := o.Data.Payload
	// The fingerprint covers the label, since the runner-state guard decides by the label who may write.
	m := message{ref: ref, sum: fingerprintOf(string(o.Metadata.Labels.Kind) + payload)}
	switch ref.Kind {
	case protocol.KindPin:
		m.pin, m.err = parsed(protocol.ParsePin(payload))
	case protocol.KindHeartbeat:
		m.heartbeat, m.err = protocol.ParseHeartbeat(payload)
	case protocol.KindReport:
		m.report, m.err = parsed(protocol.ParseReport(payload))
	case protocol.KindStatus:
		if m.status, m.err = parsed(protocol.ParseInstanceStatus(payload)); m.err == nil {
			for i := range m.status.Notes {
				note := &m.status.Notes[i]
				note.Subject = protocol.NewText(instanceSubject(ref.Instance) + " " + string(note.Subject))
			}
		}
	case protocol.KindInstruction:
		if m.own = ownInstruction(payload, plane, ref.Instance, keys); m.own == nil {
			m.claimed = new(protocol.ClaimedSize(payload))
		}
	default:
	}
	return m, true
}

func expectedSum(ref protocol.Ref, payload string) fingerprint {
	return fingerprintOf(string(ref.Kind) + payload)
}

func parsed[T any](value T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return &value, nil
}

// ownInstruction returns nil unless the hub signed payload for this very plane
// and instance. A tenant can copy tokens from its other clusters.
func ownInstruction(payload, plane string, uid types.UID, keys []ed25519.PublicKey) *protocol.Signed {
	signed, err := protocol.Verify(payload, keys)
	if err != nil || signed.Audience.Plane != plane || signed.Instruction.Instance.UID != uid {
		return nil
	}
	return &signed
}

// messageCache is the parsed content of the runner's namespace.
type messageCache struct {
	trust, heartbeat, backupAdmission fingerprint // zero when absent

	pin          *protocol.Pin
	report       *protocol.Report
	reportErr    error
	reportNotes  []protocol.Note
	instructions map[types.UID]heldInstruction
	statuses     map[types.UID]*protocol.InstanceStatus // nil for a malformed one
}

type heldInstruction struct {
	sum fingerprint
	own *protocol.Signed
	// claimed is set if own is not.
	claimed *protocol.Size
}

func newMessageCache() *messageCache {
	return &messageCache{instructions: map[types.UID]heldInstruction{}, statuses: map[types.UID]*protocol.InstanceStatus{}}
}

func (m *messageCache) apply(msg message) error {
	if msg.deleted {
		msg = message{ref: msg.ref, deleted: true}
	}
	switch uid := msg.ref.Instance; msg.ref.Kind {
	case protocol.KindTrust:
		m.trust = msg.sum
	case protocol.KindBackupAdmission:
		m.backupAdmission = msg.sum
	case protocol.KindPin:
		m.pin = msg.pin
	case protocol.KindHeartbeat:
		m.heartbeat = msg.sum
	case protocol.KindReport:
		m.report, m.reportErr, m.reportNotes = msg.report, msg.err, nil
		if m.report != nil {
			m.reportNotes, m.report.Notes = m.report.Notes, nil
		}
	case protocol.KindInstruction:
		store(m.instructions, uid, heldInstruction{sum: msg.sum, own: msg.own, claimed: msg.claimed}, msg.deleted)
	case protocol.KindStatus:
		store(m.statuses, uid, msg.status, msg.deleted)
	default:
	}
	if len(m.instructions)+len(m.statuses) > maxObjects {
		return fail(remote.ReasonTooManyObjects)
	}
	return nil
}

func store[V any](m map[types.UID]V, uid types.UID, value V, deleted bool) {
	if deleted {
		delete(m, uid)
	} else {
		m[uid] = value
	}
}

// receipt returns the zero Receipt when there is none.
func (m *messageCache) receipt(uid types.UID) protocol.Receipt {
	if m != nil {
		if status := m.statuses[uid]; status != nil && status.Receipt != nil {
			return *status.Receipt
		}
	}
	return protocol.Receipt{}
}

// ended reports whether the runner's receipt says that the instance does not exist.
func (m *messageCache) ended(uid types.UID) bool {
	outcome := m.receipt(uid).Outcome
	return outcome == protocol.OutcomeDestroyed || outcome == protocol.OutcomeNothingApplied
}

// unverified lists the instances whose instruction fails to verify. It omits those that the runner reports
// gone: the evidence that they existed came from the same cluster.
func (m *messageCache) unverified() (instances []remote.UnverifiedInstance) {
	for uid, held := range m.instructions {
		if held.own != nil || m.ended(uid) {
			continue
		}
		if status := m.statuses[uid]; status == nil || status.Engine == nil || status.Engine.Ready.Reason != protocol.ReasonNamespaceMissing {
			instances = append(instances, remote.UnverifiedInstance{UID: uid, Size: *held.claimed})
		}
	}
	slices.SortFunc(instances, func(a, b remote.UnverifiedInstance) int { return cmp.Compare(a.UID, b.UID) })
	return instances
}

func (m *messageCache) reportFor(trust protocol.Trust) (*protocol.Report, remote.Health) {
	var reason remote.Reason
	switch {
	case errors.Is(m.reportErr, protocol.ErrTooLarge):
		reason = remote.ReasonReportTooLarge
	case errors.Is(m.reportErr, protocol.ErrUnsupportedVersion):
		reason = remote.ReasonReportUnsupported
	case m.reportErr != nil:
		reason = remote.ReasonReportMalformed
	case m.report == nil:
		reason = remote.ReasonReportMissing
	case m.report.ConfigID != trust.ConfigID():
		reason = remote.ReasonReportOutdated
	case !m.report.Answers(trust):
		reason = remote.ReasonReportMalformed
	default:
		return m.report, remote.Health{State: remote.Healthy}
	}
	return nil, remote.Health{State: remote.Failed, Reason: reason}
}
