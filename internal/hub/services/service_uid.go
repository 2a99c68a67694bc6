package services

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// fillServiceUID gives an operation without a serviceUID that of the service which it names. The operation then belongs to that
// service's placement. It reports false once the operation has waited long enough for a service, and is to be rejected.
func (j *operationsJob) fillServiceUID(ctx context.Context, i int) (handled bool) {
	o := j.all[i]
	if uid := serviceUIDFor(j.Cache, o, j.namesake); uid != "" {
		j.postpone(apiresult.Update(ctx, &o, j.api.ServiceOperations(j.Namespace).Update, func(o *operation.Operation) { o.Spec.ServiceUID = uid }))
		return true
	}
	wait := o.CreationTimestamp.Add(operation.ServicePatience).Sub(j.Now)
	if wait > 0 && o.Annotations[v1alpha1.AnnotationCancel] != "true" {
		j.requeueIn(wait)
		return true
	}
	return false
}

// serviceUIDFor takes the UID of the service that has the name now, which is empty if none has.
func serviceUIDFor(cache *controller.Cache, o *operation.Operation, namesake types.UID) types.UID {
	if !operation.Restores(o) {
		return namesake
	}
	records := slices.DeleteFunc(cache.Backups.By(controller.ByNamespace, o.Namespace), func(b *v1alpha1.ServiceBackup) bool { return b.Spec.ServiceRef != o.Spec.ServiceRef })
	return operation.SourceUID(o, namesake, records)
}
