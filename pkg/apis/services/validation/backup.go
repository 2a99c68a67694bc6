package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Backup checks a ServiceBackup.
func Backup(b *v1alpha1.ServiceBackup) field.ErrorList {
	return slices.Concat(
		unowned(b.ObjectMeta),
		reference(specPath.Child("serviceRef"), b.Spec.ServiceRef),
		uid(specPath.Child("serviceUID"), b.Spec.ServiceUID),
		oneOf(v1alpha1.BackupManual, v1alpha1.BackupScheduled, v1alpha1.BackupFinal, v1alpha1.BackupOther)(specPath.Child("origin"), b.Spec.Origin),
		labelName(specPath.Child("dataPlane"), b.Spec.DataPlane),
		conditions(b.Status.Conditions),
	)
}

// BackupUpdate keeps the record of a backup.
func BackupUpdate(b, old *v1alpha1.ServiceBackup) field.ErrorList {
	return unchanged(specPath, b.Spec, old.Spec, "it records a backup as it was taken")
}
