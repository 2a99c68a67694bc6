package runner

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/servicehub/servicehub/internal/protocol"
)

// publishBackups lists the instance's backups into the record.
func (p *pass) publishBackups(ctx context.Context) error {
	adapter, err := p.adapter()
	if err != nil {
		return err
	}
	backups, err := adapter.Backups(ctx, p.rec.Instance)
	if err != nil {
		return fmt.Errorf("list the backups: %w", err)
	}
	p.rec.Publication = protocol.NewPublication(backups)
	return nil
}

// closePublication comes before a receipt. A list that can never be made does
// not hold the receipt up: the publication stays open, and the namespace guarded.
func (p *pass) closePublication(ctx context.Context, namespace namespaceState) error {
	if namespace == namespaceOwned {
		if err := p.publishBackups(ctx); p.adapters[p.rec.Instance.Family] == nil || apierrors.IsForbidden(err) {
			p.rec.Publication = nil
			return nil
		} else if err != nil {
			return err
		}
	}
	if p.rec.Publication != nil && namespace != namespaceForeign {
		p.rec.Publication.Closed = true
	}
	return nil
}

// keepRecoveryCredential stores the bucket's keys where they outlive the instance.
func (p *pass) keepRecoveryCredential(ctx context.Context, keys map[string][]byte) error {
	ref := protocol.Ref{Kind: protocol.KindRecovery, Instance: p.uid}
	secret := applycorev1.Secret(ref.Name(), protocol.Namespace).WithLabels(ref.ObjectMeta().Labels).WithData(keys)
	if _, err := p.client.CoreV1().Secrets(protocol.Namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: FieldManager, Force: true}); err != nil {
		return fmt.Errorf("keep the recovery credential: %w", err)
	}
	return nil
}

func (p *pass) dropRecoveryCredential(ctx context.Context) error {
	return p.deleteSecret(ctx, protocol.Namespace, protocol.Ref{Kind: protocol.KindRecovery, Instance: p.uid}.Name())
}

// prepareRestore gives the engine the keys of its source's archive.
func (p *pass) prepareRestore(ctx context.Context) error {
	if p.rec.everApplied() {
		return nil
	}
	if admission, _ := p.cached(protocol.Ref{Kind: protocol.KindBackupAdmission}); !p.trust.AdmitsBackups(admission) {
		return &Problem{Reason: protocol.ReasonBackupAdmissionMissing}
	}
	keys, err := p.deliveredKeys(ctx, protocol.RestoreAccessKeyIDKey, protocol.RestoreSecretAccessKeyKey, protocol.ReasonRestoreKeysMissing)
	if err != nil {
		return err
	}
	p.rec.RestoreCredentialActive = true
	if err := p.file.save(ctx, p.rec); err != nil {
		return err
	}
	return p.giveKeys(ctx, RestoreKeysSecret, keys)
}

// finishRestore takes those keys back once the engine runs.
func (p *pass) finishRestore(ctx context.Context) error {
	if !p.rec.RestoreCredentialActive || p.rec.Engine == nil || !p.rec.Engine.Ready.OK {
		return nil
	}
	err := p.deleteSecret(ctx, p.rec.Instance.Namespace, RestoreKeysSecret)
	p.rec.RestoreCredentialActive = err != nil
	return err
}

// deliveredKeys reads one pair of keys from the hub's delivery, and gives it the names that an engine expects.
func (p *pass) deliveredKeys(ctx context.Context, id, secret string, missing protocol.Reason) (map[string][]byte, error) {
	delivered, err := p.client.CoreV1().Secrets(protocol.Namespace).Get(ctx, p.backupKeysName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && len(delivered.Data[id]) == 0) {
		return nil, &Problem{Reason: missing}
	} else if err != nil {
		return nil, fmt.Errorf("read the backup keys: %w", err)
	}
	return map[string][]byte{protocol.AccessKeyIDKey: delivered.Data[id], protocol.SecretAccessKeyKey: delivered.Data[secret]}, nil
}

func (p *pass) giveKeys(ctx context.Context, name string, keys map[string][]byte) error {
	namespace := p.rec.Instance.Namespace
	secret := applycorev1.Secret(name, namespace).WithLabels(Labels(p.rec.Instance)).WithData(keys)
	if _, err := p.client.CoreV1().Secrets(namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: FieldManager, Force: true}); err != nil {
		return fmt.Errorf("copy the backup keys: %w", err)
	}
	return nil
}

func (p *pass) deleteSecret(ctx context.Context, namespace, name string) error {
	if err := p.client.CoreV1().Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the Secret %s: %w", name, err)
	}
	return nil
}
