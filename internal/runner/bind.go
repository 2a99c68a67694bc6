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

	"github.com/servicehub/servicehub/internal/protocol"
)

// bindingLabel marks a delivered Secret. With the instance's label it says that the Secret is the runner's to change.
const bindingLabel = "services.kube-dc.com/binding-uid"

type secretRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// bind makes the delivered Secrets match a revision. A Secret keeps its password
// until the engine has taken the next one.
func (p *pass) bind(ctx context.Context, bindings []protocol.Binding) error {
	adapter, err := p.adapter()
	if err != nil {
		return nil //nolint:nilerr // The record says that the adapter is missing.
	}
	logins, err := adapter.Logins(ctx, p.rec.Instance)
	p.retryLater(err)
	p.rec.Credentials = takenCredentials(p.rec.InstanceStatus, logins)

	var wanted []secretRef
	for _, b := range bindings {
		ref := secretRef{b.Namespace, b.Secret}
		if wanted = append(wanted, ref); !slices.Contains(p.rec.Secrets, ref) {
			p.rec.Secrets = append(p.rec.Secrets, ref)
		}
	}
	if err := p.file.save(ctx, p.rec); err != nil {
		return err
	}
	p.retryLater(p.unbind(ctx, wanted))

	var statuses []protocol.BindingStatus
	for _, b := range bindings {
		status, known := p.rec.Binding(b)
		if login, ok := logins[b.Role]; ok {
			status = p.deliver(ctx, b, login)
		} else if !known {
			status = protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Failed(protocol.ReasonPasswordPending)}
		}
		p.unsettled = p.unsettled || !status.Delivered.OK
		statuses = append(statuses, status)
	}
	p.rec.Bindings = statuses
	return nil
}

func takenCredentials(before protocol.InstanceStatus, logins map[protocol.Role]Login) (taken []protocol.Credential) {
	for _, role := range []protocol.Role{protocol.RoleOwner, protocol.RoleReadonly} {
		if login, ok := logins[role]; ok {
			taken = append(taken, login.Credential)
		} else if last := before.Credential(role); last.Version > 0 {
			taken = append(taken, last)
		}
	}
	return taken
}

func (p *pass) deliver(ctx context.Context, b protocol.Binding, login Login) protocol.BindingStatus {
	if err := p.writeSecret(ctx, b, login); err != nil {
		problem := problemOf(err, protocol.ReasonApplyFailed)
		p.note(problem)
		return protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Failed(problem.Reason)}
	}
	return protocol.BindingStatus{ID: b.ID(), Delivered: protocol.Passed(), Version: login.Version}
}

func (p *pass) writeSecret(ctx context.Context, b protocol.Binding, login Login) error {
	secrets := p.client.CoreV1().Secrets(b.Namespace)
	held, err := secrets.Get(ctx, b.Secret, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if err := p.checkConsumer(ctx, b.Namespace); err != nil {
			return err
		}
		empty := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: b.Secret, Labels: Labels(p.rec.Instance)}, Type: corev1.SecretTypeOpaque}
		_, err = secrets.Create(ctx, filled(empty, b, login), metav1.CreateOptions{FieldManager: FieldManager})
		return err
	case err != nil:
		return err
	case !p.delivered(held):
		return &Problem{Reason: protocol.ReasonSecretConflict}
	}
	next := filled(held.DeepCopy(), b, login)
	if !maps.EqualFunc(next.Data, held.Data, bytes.Equal) || !maps.Equal(next.Labels, held.Labels) || !maps.Equal(next.Annotations, held.Annotations) {
		_, err = secrets.Update(ctx, next, metav1.UpdateOptions{FieldManager: FieldManager})
	}
	return err
}

func filled(secret *corev1.Secret, b protocol.Binding, login Login) *corev1.Secret {
	metav1.SetMetaDataLabel(&secret.ObjectMeta, bindingLabel, string(b.UID))
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, CredentialVersionAnnotation, strconv.FormatInt(login.Version, 10))
	if secret.Data = login.ReadWrite; b.ReadOnly {
		secret.Data = login.ReadOnly
	}
	return secret
}

func (p *pass) delivered(secret *corev1.Secret) bool {
	return secret.Labels[protocol.InstanceLabel] == string(p.uid) && secret.Labels[bindingLabel] != ""
}

// checkConsumer keeps bindings out of instances' namespaces, where a Secret's name means something to an engine.
func (p *pass) checkConsumer(ctx context.Context, name string) error {
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && namespace.DeletionTimestamp != nil:
		return &Problem{Reason: protocol.ReasonNamespaceMissing}
	case err == nil && namespace.Labels[protocol.InstanceLabel] != "":
		return &Problem{Reason: protocol.ReasonNamespaceConflict}
	}
	return err
}

// unbind deletes the Secrets that the runner delivered, except those to keep.
func (p *pass) unbind(ctx context.Context, keep []secretRef) error {
	var errs []error
	p.rec.Secrets = slices.DeleteFunc(slices.Clone(p.rec.Secrets), func(ref secretRef) bool {
		if slices.Contains(keep, ref) {
			return false
		}
		secrets := p.client.CoreV1().Secrets(ref.Namespace)
		held, err := secrets.Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && p.delivered(held) {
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
func (p *pass) retryLater(err error) {
	if err != nil {
		p.unsettled = true
		p.note(problemOf(err, protocol.ReasonReadFailed))
	}
}
