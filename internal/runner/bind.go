package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	// bindingLabel marks a delivered Secret. With the instance's label it says that the Secret is the runner's to change.
	bindingLabel = "services.kube-dc.com/binding-uid"
	// retargetedAnnotation repeats protocol.Binding.Retargeted.
	retargetedAnnotation = "services.kube-dc.com/binding-retargeted"
)

type secretRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// bind makes the delivered Secrets match a revision. A Secret keeps its password
// until the engine has taken the next one.
func (s *reconcileState) bind(ctx context.Context, bindings []protocol.Binding) error {
	adapter, err := s.adapter()
	if err != nil {
		return nil //nolint:nilerr // The record says that the adapter is missing.
	}
	logins, err := adapter.Logins(ctx, s.rec.Instance)
	s.retryLater(err)
	s.rec.Credentials = takenCredentials(s.rec, logins)

	var wanted []secretRef
	for _, b := range bindings {
		ref := secretRef{b.Namespace, b.Secret}
		if wanted = append(wanted, ref); !slices.Contains(s.rec.Secrets, ref) {
			s.rec.Secrets = append(s.rec.Secrets, ref)
		}
	}
	if err := s.file.save(ctx, s.rec); err != nil {
		return err
	}
	s.retryLater(s.unbind(ctx, wanted))

	var statuses []protocol.BindingStatus
	for _, b := range bindings {
		status, known := s.rec.Binding(b)
		if login, ok := logins[b.Role]; ok {
			status = s.deliver(ctx, b, login)
		} else if !known {
			status = protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Failed(protocol.ReasonPasswordPending)}
		}
		s.retrySoon = s.retrySoon || !status.Delivered.OK
		statuses = append(statuses, status)
	}
	s.rec.Bindings = statuses
	return nil
}

// takenCredentials keeps a role's last credential until the engine has taken the next password.
func takenCredentials(before record, logins map[protocol.Role]family.Login) (taken []protocol.Credential) {
	for _, role := range family.Named(before.Instance.Family).Roles {
		if login, ok := logins[role.Name]; ok {
			taken = append(taken, login.Credential)
		} else if last := before.Credential(role.Name); last.Version > 0 {
			taken = append(taken, last)
		}
	}
	return taken
}

func (s *reconcileState) deliver(ctx context.Context, b protocol.Binding, login family.Login) protocol.BindingStatus {
	if err := s.writeSecret(ctx, b, login); err != nil {
		problem := family.ProblemOf(err, protocol.ReasonApplyFailed)
		s.note(problem)
		return protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Failed(problem.Reason)}
	}
	return protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Passed(), Version: login.Version}
}

func (s *reconcileState) writeSecret(ctx context.Context, b protocol.Binding, login family.Login) error {
	secrets := s.client.CoreV1().Secrets(b.Namespace)
	held, err := secrets.Get(ctx, b.Secret, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if err := s.checkConsumer(ctx, b.Namespace); err != nil {
			return err
		}
		empty := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: b.Secret}, Type: corev1.SecretTypeOpaque}
		_, err = secrets.Create(ctx, s.filled(empty, b, login), metav1.CreateOptions{FieldManager: family.FieldManager})
		return err
	case err != nil:
		return err
	case !s.delivered(held) && !takesOver(b, held):
		return &family.Problem{Reason: protocol.ReasonSecretConflict}
	}
	next := s.filled(held.DeepCopy(), b, login)
	if !maps.EqualFunc(next.Data, held.Data, bytes.Equal) || !maps.Equal(next.Labels, held.Labels) || !maps.Equal(next.Annotations, held.Annotations) {
		_, err = secrets.Update(ctx, next, metav1.UpdateOptions{FieldManager: family.FieldManager})
	}
	return err
}

// takesOver reports whether another instance has filled the Secret for this binding, before the binding was pointed here.
func takesOver(b protocol.Binding, secret *corev1.Secret) bool {
	filledAt, _ := strconv.ParseInt(secret.Annotations[retargetedAnnotation], 10, 64)
	return secret.Labels[bindingLabel] == string(b.UID) && filledAt < b.Retargeted
}

func (s *reconcileState) filled(secret *corev1.Secret, b protocol.Binding, login family.Login) *corev1.Secret {
	secret.Labels = labels.Merge(secret.Labels, family.Labels(s.rec.Instance))
	if delete(secret.Annotations, retargetedAnnotation); b.Retargeted > 0 {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, retargetedAnnotation, strconv.FormatInt(b.Retargeted, 10))
	}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, bindingLabel, string(b.UID))
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, family.CredentialVersionAnnotation, strconv.FormatInt(login.Version, 10))
	if secret.Data = login.ReadWrite; b.ReadOnly {
		secret.Data = login.ReadOnly
	}
	return secret
}

func (s *reconcileState) delivered(secret *corev1.Secret) bool {
	return secret.Labels[protocol.InstanceLabel] == string(s.uid) && secret.Labels[bindingLabel] != ""
}

// checkConsumer keeps bindings out of the namespaces of instances and operators, where an engine might take the Secret for one of its own.
func (s *reconcileState) checkConsumer(ctx context.Context, name string) error {
	namespace, err := s.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && namespace.DeletionTimestamp != nil:
		return &family.Problem{Reason: protocol.ReasonNamespaceMissing}
	case err == nil && (namespace.Labels[protocol.InstanceLabel] != "" || family.ReservedNamespace(name)):
		return &family.Problem{Reason: protocol.ReasonNamespaceConflict}
	}
	return err
}

// unbind deletes the Secrets that the runner delivered, except those to keep.
func (s *reconcileState) unbind(ctx context.Context, keep []secretRef) error {
	var errs []error
	s.rec.Secrets = slices.DeleteFunc(slices.Clone(s.rec.Secrets), func(ref secretRef) bool {
		if slices.Contains(keep, ref) {
			return false
		}
		secrets := s.client.CoreV1().Secrets(ref.Namespace)
		held, err := secrets.Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && s.delivered(held) {
			err = secrets.Delete(ctx, ref.Name, *metav1.NewRVDeletionPrecondition(held.ResourceVersion))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("remove a binding's Secret: %w", err))
			return false
		}
		return true
	})
	return errors.Join(errs...)
}

// retryLater notes a failure that does not hold up the instruction.
func (s *reconcileState) retryLater(err error) {
	if err != nil {
		s.retrySoon = true
		s.note(family.ProblemOf(err, protocol.ReasonReadFailed))
	}
}
