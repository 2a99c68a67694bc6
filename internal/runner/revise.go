package runner

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// readNamespace recognises the runner's namespace by its label and, from the
// first sight on, by its UID.
func (s *reconcileState) readNamespace(ctx context.Context) (namespaceState, error) {
	namespace, err := s.client.CoreV1().Namespaces().Get(ctx, s.rec.Instance.Namespace, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return namespaceAbsent, nil
	case err != nil:
		return 0, fmt.Errorf("read the namespace: %w", err)
	case s.rec.NamespaceUID == "" && namespace.Labels[protocol.InstanceLabel] == string(s.uid):
		s.rec.NamespaceUID = namespace.UID
	case s.rec.NamespaceUID != namespace.UID:
		return namespaceForeign, nil
	}
	if namespace.DeletionTimestamp != nil {
		return namespaceTerminating, nil
	}
	return namespaceOwned, nil
}

// revise applies a revision, and returns the namespace's state afterwards.
func (s *reconcileState) revise(ctx context.Context, instruction protocol.Instruction, namespace namespaceState) (namespaceState, error) {
	adapter, err := s.adapter()
	switch {
	case err != nil:
		return namespace, err
	case namespace == namespaceForeign:
		return namespace, &family.Problem{Reason: protocol.ReasonNamespaceConflict}
	case namespace == namespaceTerminating:
		return namespace, &family.Problem{Reason: protocol.ReasonNamespaceTerminating}
	case namespace == namespaceAbsent && s.rec.everApplied():
		return namespace, &family.Problem{Reason: protocol.ReasonNamespaceMissing}
	case namespace == namespaceAbsent:
		if err := s.createNamespace(ctx); err != nil {
			return namespace, err
		}
	}
	if s.rec.AppliedSequence < instruction.AdoptedAt {
		if err := s.reclaimNamespace(ctx); err != nil {
			return namespaceOwned, err
		}
	}
	if instruction, err = s.replaceEngine(ctx, adapter, instruction); err != nil {
		return namespaceOwned, err
	}
	if s.rec.AppliedSequence == instruction.Sequence {
		s.repair(ctx, adapter, instruction)
		return namespaceOwned, nil
	}
	if err := s.apply(ctx, adapter, instruction, !s.rec.everApplied()); err != nil {
		return namespaceOwned, err
	}
	s.rec.AppliedSequence, s.rec.AppliedRevision = instruction.Sequence, instruction.Revision
	return namespaceOwned, nil
}

func (s *reconcileState) createNamespace(ctx context.Context) error {
	// An earlier namespace may have been deleted before it held an engine. Forget its UID
	// first, or after a crash the new namespace would be taken for somebody else's.
	s.rec.NamespaceUID = ""
	if err := s.file.save(ctx, s.rec); err != nil {
		return err
	}
	instance, labels := s.rec.Instance, family.Labels(s.rec.Instance)
	labels[protocol.BackupGuardLabel] = "true"
	created, err := s.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   instance.Namespace,
		Labels: labels,
		Annotations: map[string]string{
			"services.kube-dc.com/project": instance.Project,
			"services.kube-dc.com/service": instance.Name,
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create the namespace: %w", err)
	}
	s.rec.NamespaceUID = created.UID
	return nil
}

// reclaimNamespace puts an adopted instance back under the backup guard. A deletion that had not yet reached the namespace no longer counts as begun.
func (s *reconcileState) reclaimNamespace(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "labels": {%q: "true"}}}`, s.rec.NamespaceUID, protocol.BackupGuardLabel)
	if _, err := s.client.CoreV1().Namespaces().Patch(ctx, s.rec.Instance.Namespace, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("guard the namespace: %w", err)
	}
	s.rec.Destroying = 0
	return nil
}

// lastApply is when an instance's revision was last applied, and from which instruction.
type lastApply struct {
	at    time.Time
	token string
}

// repair applies the current revision again: now and then, to undo edits and to pass on new bucket keys, and at once
// if the instruction has changed under the same sequence or the engine is unsettled. The revision stays applied if that fails.
func (s *reconcileState) repair(ctx context.Context, adapter family.Adapter, instruction protocol.Instruction) {
	stored, _ := s.repaired.Load(s.uid)
	if last, _ := stored.(lastApply); last.token == s.token && time.Since(last.at) < s.trust.HeartbeatTimeout && !unsettled(s.rec) {
		return
	}
	if err := s.apply(ctx, adapter, instruction, false); err != nil {
		klog.ErrorS(err, "Cannot re-apply a revision", "instance", s.uid)
		s.metrics.reconcileErrors.Inc()
	}
}

func (s *reconcileState) apply(ctx context.Context, adapter family.Adapter, instruction protocol.Instruction, mayCreate bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	s.repaired.Store(s.uid, lastApply{time.Now(), s.token})
	if instruction.Backup != nil {
		backup := *instruction.Backup
		s.rec.private, backup.RetentionDays = engineRetention(s.rec.private, backup.RetentionDays, time.Now())
		instruction.Backup = &backup
		if err := s.copyBackupKeys(ctx); err != nil {
			return err
		}
	}
	if instruction.Restore != nil && mayCreate {
		if err := s.prepareRestore(ctx); err != nil {
			return err
		}
	}
	err := adapter.Apply(ctx, instruction, mayCreate)
	if err == nil && instruction.Backup != nil {
		s.rec.Bucket = instruction.Backup.Bucket
	}
	return err
}

func (s *reconcileState) backupKeysName() string {
	return protocol.Ref{Kind: protocol.KindBackupKeys, Instance: s.uid}.Name()
}

func (s *reconcileState) copyBackupKeys(ctx context.Context) error {
	keys, err := s.deliveredKeys(ctx, protocol.AccessKeyIDKey, protocol.SecretAccessKeyKey, protocol.ReasonBackupKeysMissing)
	if err != nil {
		return err
	}
	return s.giveKeys(ctx, family.BackupKeysSecret, keys)
}

// dropBackupKeys removes the hub's delivery. A retained instance keeps its own
// copy, and goes on backing up.
func (s *reconcileState) dropBackupKeys(ctx context.Context) error {
	return s.deleteSecret(ctx, protocol.Namespace, s.backupKeysName())
}
