package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
)

// With their force options, kubectl apply, Flux and Argo CD delete an object and create it again if its update
// fails as Invalid or Conflict. Flux also does so after any error whose message matches one of these.
var (
	isImmutable    = regexp.MustCompile(`is\simmutable`)
	immutableField = regexp.MustCompile(`immutable\sfield`)
)

// UpdateRefuser is the storage of a kind that has its own form of refusing an update.
type UpdateRefuser interface {
	// RefuseUpdate returns what to answer in place of err.
	RefuseUpdate(err error) error
}

// irreplaceableREST refuses updates only in forms that no tool answers with a delete.
type irreplaceableREST struct {
	*kindREST
}

var _ UpdateRefuser = irreplaceableREST{}

func (r irreplaceableREST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, onCreate rest.ValidateObjectFunc,
	onUpdate rest.ValidateObjectUpdateFunc, isApply bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	admit := func(ctx context.Context, obj, old runtime.Object) error {
		return withoutConflict(onUpdate(ctx, obj, old))
	}
	info = lastingConflicts{UpdatedObjectInfo: info, dryRunApply: isApply && dryrun.IsDryRun(options.DryRun)}
	obj, created, err := r.kindREST.Update(ctx, name, info, onCreate, admit, isApply, options)
	return obj, created, r.RefuseUpdate(err)
}

// RefuseUpdate keeps the details, so a client still finds each field in the causes. It also rewords
// the message, which can come from a webhook or a policy of the management cluster, or quote a value.
func (irreplaceableREST) RefuseUpdate(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	status := refusal.Status()
	status.Message = isImmutable.ReplaceAllString(status.Message, "cannot be changed")
	status.Message = immutableField.ReplaceAllString(status.Message, "unchangeable field")
	if apierrors.IsInvalid(err) {
		return badRequest(status)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// lastingConflicts answers 400 for each conflict that a retry would not end. Clients that
// read, change and write an object still get the 409 on which they retry.
type lastingConflicts struct {
	rest.UpdatedObjectInfo
	// dryRunApply is how Flux decides whether to delete.
	dryRunApply bool
}

func (c lastingConflicts) UpdatedObject(ctx context.Context, stored runtime.Object) (runtime.Object, error) {
	updated, err := c.UpdatedObjectInfo.UpdatedObject(ctx, stored)
	if err != nil {
		return nil, withoutConflict(err)
	}
	obj, old := as[object](updated), as[object](stored)
	version := obj.GetResourceVersion()
	outdated := version != "" && old.GetResourceVersion() != "" && version != old.GetResourceVersion()
	if outdated && (c.dryRunApply || version == lastAppliedVersion(obj)) {
		return nil, apierrors.NewBadRequest("metadata.resourceVersion is out of date; remove it and metadata.uid from the manifest")
	}
	return updated, nil
}

// lastAppliedVersion returns the resource version that the manifest of a client-side apply holds, if any.
func lastAppliedVersion(obj metav1.Object) string {
	var manifest metav1.PartialObjectMetadata
	if json.Unmarshal([]byte(obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &manifest) != nil {
		return ""
	}
	return manifest.ResourceVersion
}

// withoutConflict leaves a conflict between field managers alone. A tool that may delete also forces its apply, and never meets one.
func withoutConflict(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsConflict(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return err
	}
	return badRequest(refusal.Status())
}

func badRequest(status metav1.Status) error {
	status.Code, status.Reason = http.StatusBadRequest, metav1.StatusReasonBadRequest
	return &apierrors.StatusError{ErrStatus: status}
}
