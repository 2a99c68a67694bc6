package registry

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type backup = v1alpha1.ServiceBackup

func backupKind() kind[*backup, v1alpha1.ServiceBackupSpec, v1alpha1.ServiceBackupStatus] {
	return kind[*backup, v1alpha1.ServiceBackupSpec, v1alpha1.ServiceBackupStatus]{
		resource:   "servicebackups",
		shortNames: []string{"sbak"},
		namespaced: true,
		parts: func(b *backup) (*v1alpha1.ServiceBackupSpec, *v1alpha1.ServiceBackupStatus) {
			return &b.Spec, &b.Status
		},
		validate:       validation.Backup,
		validateUpdate: validation.BackupUpdate,
		hubWritten:     true,
		createsStatus:  true,
		labels: func(b *backup) map[string]string {
			return map[string]string{v1alpha1.LabelService: b.Spec.ServiceRef.Name, v1alpha1.LabelServiceUID: string(b.Spec.ServiceUID)}
		},
		fields: map[string]func(*backup) string{
			"spec.serviceRef.name": func(b *backup) string { return b.Spec.ServiceRef.Name },
			"spec.origin":          func(b *backup) string { return string(b.Spec.Origin) },
			"status.backup.phase":  func(b *backup) string { return string(b.Status.Backup.Phase) },
		},
		columns: []column[*backup]{
			textColumn("Service", "The service that was backed up.", func(b *backup) string { return b.Spec.ServiceRef.Name }),
			textColumn("Origin", "What started the backup.", func(b *backup) v1alpha1.BackupOrigin { return b.Spec.Origin }),
			textColumn("Phase", "How far it has come.", func(b *backup) v1alpha1.BackupPhase { return b.Status.Backup.Phase }),
			boolColumn("Restorable", "Whether a restore can use it.", func(b *backup) bool {
				return meta.IsStatusConditionTrue(b.Status.Conditions, v1alpha1.ConditionRestorable)
			}),
			textColumn("Completed", "When it completed.", func(b *backup) string { return timeCell(b.Status.Backup.CompletedAt) }),
			textColumn("Verified", "The result of its last VerifyBackup.", func(b *backup) v1alpha1.VerificationResult {
				return ptr.Deref(b.Status.Verification, v1alpha1.BackupVerification{}).Result
			}),
			textColumn("RestorableTo", "The end of its recovery window.", func(b *backup) string {
				return timeCell(ptr.Deref(b.Status.Backup.RecoveryWindow, v1alpha1.RecoveryWindow{}).Latest)
			}).wide(),
			textColumn("ID", "Its ID in the archive.", func(b *backup) string { return b.Status.Backup.ID }).wide(),
			textColumn("RetainUntil", "When its retention ends.", func(b *backup) string { return timeCell(b.Status.Recovery.RetainUntil) }).wide(),
			textColumn("Version", "The engine's release.", func(b *backup) string { return b.Status.Recovery.EngineVersion }).wide(),
		},
	}
}
