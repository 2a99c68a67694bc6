package connector

import (
	"context"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

const secretsPath = namespacesPath + "/" + protocol.Namespace + "/secrets"

func (s *session) deliverAll(ctx context.Context, resync bool) error {
	var uids []types.UID
	s.locked(func() { uids = slices.Sorted(maps.Keys(s.plane.instances)) })
	for _, uid := range uids {
		if err := s.deliver(ctx, uid, resync); err != nil {
			return err
		}
	}
	if resync {
		return s.collectInstructions(ctx)
	}
	return nil
}

// delivery is what one intent still needs.
type delivery struct {
	intent      remote.Intent
	keys        bool
	instruction bool
	exists      bool
}

// due returns what an instance still needs. It runs just before the write, so that a late cancellation
// still takes effect. The caller holds the lock.
func (s *session) due(uid types.UID, resync bool) delivery {
	i := s.plane.instances[uid]
	if i == nil || i.intent.Instruction == nil || i.intent.Generation != s.spec.Generation || i.intent.Binding != s.spec.Binding {
		return delivery{}
	}
	p, status := s.progressOf(uid), s.cache.statuses[uid]
	held, exists := s.cache.instructions[uid]
	keysLost := resync && status != nil &&
		(status.Waiting == protocol.ReasonBackupKeysMissing || status.Waiting == protocol.ReasonRestoreKeysMissing)
	// The runner drops the keys with its receipt. One from before an adoption does not count.
	ended := s.cache.receipt(uid).Sequence > i.intent.Instruction.AdoptedAt
	return delivery{
		intent:      i.intent,
		keys:        (i.intent.BackupKeys != nil || i.intent.RestoreKeys != nil) && (!p.keysSent || keysLost) && !ended,
		instruction: !exists || held.sum != p.signed || p.refused != nil,
		exists:      exists,
	}
}

func (s *session) deliver(ctx context.Context, uid types.UID, resync bool) error {
	var d delivery
	s.locked(func() { d = s.due(uid, resync) })
	if !d.keys && !d.instruction {
		return nil
	}
	sum, err := s.write(ctx, uid, d)
	refused, fatal := s.splitError(err)
	if fatal != nil {
		return fatal
	}
	s.update(uid, func() {
		if i := s.plane.instances[uid]; i != nil && i.intent == d.intent {
			p := s.progressOf(uid)
			p.refused, p.signed, p.keysSent = refused, sum, refused == nil
		}
	})
	return nil
}

func (s *session) write(ctx context.Context, uid types.UID, d delivery) (fingerprint, error) {
	instruction := *d.intent.Instruction
	token, err := protocol.Sign(s.keys.Active, s.audience(), instruction)
	if err != nil || instruction.Instance.UID != uid {
		klog.ErrorS(err, "Cannot sign an instruction", "plane", s.plane.name, "instance", uid)
		return fingerprint{}, fail(remote.ReasonInstructionInvalid)
	}
	if d.keys {
		if err := s.putBackupKeys(ctx, uid, d.intent); err != nil {
			return fingerprint{}, err
		}
	}
	ref := protocol.Ref{Kind: protocol.KindInstruction, Instance: uid}
	sum := expectedSum(ref, token)
	var held fingerprint
	var wanted bool
	if err := s.verify(ctx); err != nil {
		return fingerprint{}, err
	}
	s.locked(func() {
		i := s.plane.instances[uid]
		held, wanted = s.cache.instructions[uid].sum, i != nil && i.intent == d.intent
	})
	if held == sum || !wanted {
		return sum, nil
	}
	return sum, s.put(ctx, ref, token, d.exists, func(existing string) error {
		own := ownInstruction(existing, s.plane.name, uid, s.keys.Published)
		if own != nil && (own.Audience.Generation > s.spec.Generation || own.Instruction.Sequence > instruction.Sequence) {
			return fail(remote.ReasonSuperseded)
		}
		return nil
	})
}

func (s *session) putBackupKeys(ctx context.Context, uid types.UID, intent remote.Intent) error {
	if err := s.verify(ctx); err != nil {
		return err
	}
	ref := protocol.Ref{Kind: protocol.KindBackupKeys, Instance: uid}
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: ref.ObjectMeta(),
		Data:       map[string][]byte{},
	}
	if keys := intent.BackupKeys; keys != nil {
		secret.Data[protocol.AccessKeyIDKey], secret.Data[protocol.SecretAccessKeyKey] = []byte(keys.AccessKeyID), []byte(keys.SecretAccessKey)
	}
	if keys := intent.RestoreKeys; keys != nil {
		secret.Data[protocol.RestoreAccessKeyIDKey], secret.Data[protocol.RestoreSecretAccessKeyKey] = []byte(keys.AccessKeyID), []byte(keys.SecretAccessKey)
	}
	err := s.create(ctx, secretsPath, secret)
	if isConflict(err) {
		return s.client.send(ctx, http.MethodPut, secretsPath+"/"+ref.Name(), secret)
	}
	return err
}

// collectInstructions deletes the instructions of instances that are gone and have no intent, so that a
// busy plane stays within maxObjects. The runner's fence stays, so a replayed instruction is refused.
func (s *session) collectInstructions(ctx context.Context) error {
	var finished []protocol.Ref
	s.locked(func() {
		for uid, held := range s.cache.instructions {
			// A detach is never signed again, so after a key rotation it fails to verify and own is nil.
			if s.cache.ended(uid) && s.plane.instances[uid] == nil && (held.own == nil || held.own.Instruction.Action != protocol.ActionRevision) {
				finished = append(finished, protocol.Ref{Kind: protocol.KindInstruction, Instance: uid})
			}
		}
	})
	for _, ref := range finished {
		// A refused delete is retried at the next poll.
		if _, fatal := splitRefusal(s.client.send(ctx, http.MethodDelete, configMapsPath+"/"+ref.Name(), nil)); fatal != nil {
			return fatal
		}
	}
	return nil
}
