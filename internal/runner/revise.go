package runner

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

// Labels returns the labels of every object that belongs to an instance.
func Labels(instance protocol.Instance) map[string]string {
	return map[string]string{
		protocol.InstanceLabel:            string(instance.UID),
		"services.kube-dc.com/family":     instance.Family,
		"services.kube-dc.com/managed-by": FieldManager,
	}
}

// readNamespace recognises the runner's namespace by its label and, from the
// first sight on, by its UID.
func (p *pass) readNamespace(ctx context.Context) (namespaceState, error) {
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, p.rec.Instance.Namespace, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return namespaceAbsent, nil
	case err != nil:
		return 0, fmt.Errorf("read the namespace: %w", err)
	case p.rec.NamespaceUID == "" && namespace.Labels[protocol.InstanceLabel] == string(p.uid):
		p.rec.NamespaceUID = namespace.UID
	case p.rec.NamespaceUID != namespace.UID:
		return namespaceForeign, nil
	}
	if namespace.DeletionTimestamp != nil {
		return namespaceTerminating, nil
	}
	return namespaceOwned, nil
}

// revise applies a revision, and returns the namespace's state afterwards.
func (p *pass) revise(ctx context.Context, revision protocol.Instruction, namespace namespaceState) (namespaceState, error) {
	adapter, err := p.adapter()
	switch {
	case err != nil:
		return namespace, err
	case namespace == namespaceForeign:
		return namespace, &Problem{Reason: protocol.ReasonNamespaceConflict}
	case namespace == namespaceTerminating:
		return namespace, &Problem{Reason: protocol.ReasonNamespaceTerminating}
	case namespace == namespaceAbsent && p.rec.everApplied():
		return namespace, &Problem{Reason: protocol.ReasonNamespaceMissing}
	case namespace == namespaceAbsent:
		if err := p.createNamespace(ctx); err != nil {
			return namespace, err
		}
	}
	if p.rec.AppliedSequence == revision.Sequence {
		p.repair(ctx, adapter, revision)
		return namespaceOwned, nil
	}
	if err := p.apply(ctx, adapter, revision); err != nil {
		return namespaceOwned, err
	}
	p.rec.AppliedSequence, p.rec.AppliedRevision = revision.Sequence, revision.Revision
	return namespaceOwned, nil
}

func (p *pass) createNamespace(ctx context.Context) error {
	// A predecessor that was deleted before it held an engine must not make the
	// new namespace look foreign after a crash.
	p.rec.NamespaceUID = ""
	if err := p.file.save(ctx, p.rec); err != nil {
		return err
	}
	instance, labels := p.rec.Instance, Labels(p.rec.Instance)
	labels[protocol.BackupGuardLabel] = "true"
	created, err := p.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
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
	p.rec.NamespaceUID = created.UID
	return nil
}

// repair applies the current revision again now and then, to undo edits and to
// pass on new bucket keys. The revision stays applied if that fails.
func (p *pass) repair(ctx context.Context, adapter Adapter, revision protocol.Instruction) {
	last, _ := p.repaired.Load(p.uid)
	if at, ok := last.(time.Time); ok && time.Since(at) < p.trust.HeartbeatTimeout {
		return
	}
	if err := p.apply(ctx, adapter, revision); err != nil {
		klog.ErrorS(err, "Cannot re-apply a revision", "instance", p.uid)
		p.metrics.reconcileErrors.Inc()
	}
}

func (p *pass) apply(ctx context.Context, adapter Adapter, revision protocol.Instruction) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	p.repaired.Store(p.uid, time.Now())
	if revision.Backup != nil {
		backup := *revision.Backup
		p.rec.memo, backup.RetentionDays = retain(p.rec.memo, backup.RetentionDays, time.Now())
		revision.Backup = &backup
		if err := p.copyBackupKeys(ctx); err != nil {
			return err
		}
	}
	if revision.Restore != nil {
		if err := p.prepareRestore(ctx); err != nil {
			return err
		}
	}
	err := adapter.Apply(ctx, revision, !p.rec.everApplied())
	if err == nil && revision.Backup != nil {
		p.rec.Bucket = revision.Backup.Bucket
	}
	return err
}

func (p *pass) backupKeysName() string {
	return protocol.Ref{Kind: protocol.KindBackupKeys, Instance: p.uid}.Name()
}

func (p *pass) copyBackupKeys(ctx context.Context) error {
	keys, err := p.deliveredKeys(ctx, protocol.AccessKeyIDKey, protocol.SecretAccessKeyKey, protocol.ReasonBackupKeysMissing)
	if err != nil {
		return err
	}
	if err := p.keepRecoveryCredential(ctx, keys); err != nil {
		return err
	}
	return p.giveKeys(ctx, BackupKeysSecret, keys)
}

// dropBackupKeys removes the hub's delivery. A retained instance keeps its own
// copy, and goes on backing up.
func (p *pass) dropBackupKeys(ctx context.Context) error {
	return p.deleteSecret(ctx, protocol.Namespace, p.backupKeysName())
}
