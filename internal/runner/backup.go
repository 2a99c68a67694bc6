package runner

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// publishBackups lists the instance's backups into the record.
func (s *reconcileState) publishBackups(ctx context.Context) error {
	adapter, err := s.adapter()
	if err != nil {
		return err
	}
	backups, err := adapter.Backups(ctx, s.rec.Instance)
	if err != nil {
		return fmt.Errorf("list the backups: %w", err)
	}
	s.rec.Publication = family.Named(s.rec.Instance.Family).Publish(backups)
	for _, b := range backups {
		if b.Phase == protocol.BackupCompleted && s.rec.Publication.Find(b.Key).Phase == protocol.BackupFailed {
			s.note(family.Problem{Reason: protocol.ReasonBackupFailing, Detail: fmt.Sprintf(
				"the backup %s is listed as failed: its ID %q or its completion time is not valid for %s", b.Key, b.ID, s.rec.Instance.Family)})
			break
		}
	}
	return nil
}

// closePublication lists the backups for the last time, before the receipt is written. If they can never
// be listed, the receipt is written without a publication, and the backup guard stays on the namespace.
func (s *reconcileState) closePublication(ctx context.Context, namespace namespaceState) error {
	if namespace == namespaceOwned {
		if err := s.publishBackups(ctx); s.adapters[s.rec.Instance.Family] == nil || apierrors.IsForbidden(err) {
			s.rec.Publication = nil
			return nil
		} else if err != nil {
			return err
		}
	}
	if s.rec.Publication != nil && namespace != namespaceForeign {
		s.rec.Publication.Closed = true
	}
	return nil
}

func (s *reconcileState) dropRecoveryCredential(ctx context.Context) error {
	return s.deleteSecret(ctx, protocol.Namespace, protocol.Ref{Kind: protocol.KindRecovery, Instance: s.uid}.Name())
}

// prepareRestore gives a new engine the keys of its source's archive.
func (s *reconcileState) prepareRestore(ctx context.Context) error {
	if admission, _ := s.cached(protocol.Ref{Kind: protocol.KindBackupAdmission}); !s.trust.AdmitsBackups(admission) {
		return &family.Problem{Reason: protocol.ReasonBackupAdmissionMissing}
	}
	keys, err := s.deliveredKeys(ctx, protocol.RestoreAccessKeyIDKey, protocol.RestoreSecretAccessKeyKey, protocol.ReasonRestoreKeysMissing)
	if err != nil {
		return err
	}
	s.rec.RestoreCredentialActive = true
	if err := s.file.save(ctx, s.rec); err != nil {
		return err
	}
	return s.giveKeys(ctx, family.RestoreKeysSecret, keys)
}

// finishRestore takes those keys back once the engine runs.
func (s *reconcileState) finishRestore(ctx context.Context) error {
	if !s.rec.RestoreCredentialActive || s.rec.Engine == nil || !s.rec.Engine.Ready.OK {
		return nil
	}
	err := s.deleteSecret(ctx, s.rec.Instance.Namespace, family.RestoreKeysSecret)
	s.rec.RestoreCredentialActive = err != nil
	return err
}

// deliveredKeys reads one pair of keys from the hub's delivery, and gives it the names that an engine expects.
func (s *reconcileState) deliveredKeys(ctx context.Context, id, secret string, missing protocol.Reason) (map[string][]byte, error) {
	delivered, err := s.client.CoreV1().Secrets(protocol.Namespace).Get(ctx, s.backupKeysName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && len(delivered.Data[id]) == 0) {
		return nil, &family.Problem{Reason: missing}
	} else if err != nil {
		return nil, fmt.Errorf("read the backup keys: %w", err)
	}
	return map[string][]byte{protocol.AccessKeyIDKey: delivered.Data[id], protocol.SecretAccessKeyKey: delivered.Data[secret]}, nil
}

func (s *reconcileState) giveKeys(ctx context.Context, name string, keys map[string][]byte) error {
	namespace := s.rec.Instance.Namespace
	secret := applycorev1.Secret(name, namespace).WithLabels(family.Labels(s.rec.Instance)).WithData(keys)
	if _, err := s.client.CoreV1().Secrets(namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: family.FieldManager, Force: true}); err != nil {
		return fmt.Errorf("write the Secret %s: %w", name, err)
	}
	return nil
}

func (s *reconcileState) deleteSecret(ctx context.Context, namespace, name string) error {
	if err := s.client.CoreV1().Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the Secret %s: %w", name, err)
	}
	return nil
}
