package connector

import (
	"context"
	_ "embed" // for backupguard.yaml
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

// canaryNamespace is a name that the backup guard refuses to everyone.
const canaryNamespace = "kube-dc-service-guard-canary"

//go:embed backupguard.yaml
var backupGuardManifest string

var (
	backupGuardObjects = parseGuard(backupGuardManifest)
	admissionRef       = protocol.Ref{Kind: protocol.KindBackupAdmission}
)

// keepBackupAdmission repeats the proof at every check of the guards, and sooner while it fails.
func (s *session) keepBackupAdmission(ctx context.Context, recheck bool) error {
	if len(s.spec.ControlPlaneAddresses) == 0 || (s.isHealthy(&s.backupAdmission) && !recheck) {
		return nil
	}
	refused, fatal := s.settle(s.admitBackups(ctx))
	if fatal != nil {
		return fatal
	}
	// An API server takes a moment to enforce a new policy.
	s.incomplete = s.incomplete || refused != nil
	s.setHealth(&s.backupAdmission, "backup guard", refused)
	return nil
}

// admitBackups installs the backup guard, and signs for it once a dry run has been refused by it.
func (s *session) admitBackups(ctx context.Context) error {
	if err := s.installGuard(ctx, backupGuardObjects); err != nil {
		return err
	}
	err := s.client.send(ctx, http.MethodPost, namespacesPath+"?dryRun=All", &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: canaryNamespace, Labels: map[string]string{protocol.BackupGuardLabel: "true"}},
	})
	if f := failureOf(err); err == nil {
		return fail(remote.ReasonGuardNotEnforced)
	} else if f.code != http.StatusForbidden || !strings.Contains(string(f.detail), backupGuardObjects[0].Metadata.Name) {
		return err
	}
	if s.admission == "" {
		if s.admission, err = protocol.SignBackupAdmission(s.keys.Active, s.audience(), s.spec.ControlPlaneAddresses); err != nil {
			return fail(remote.ReasonInstructionInvalid)
		}
	}
	var held fingerprint
	if s.locked(func() { held = s.mirror.admission }); held == expectedSum(admissionRef, s.admission) {
		return nil
	}
	return s.put(ctx, admissionRef, s.admission, held != fingerprint{}, func(string) error { return nil })
}

// liftGuard removes a namespace's label, so it works whether or not a runner is left.
func (s *session) liftGuard(ctx context.Context, fence protocol.Ref, release remote.BackupGuardRelease) (remote.BackupGuardState, error) {
	if release.NeedsFence {
		held, err := s.client.get(ctx, configMapsPath+"/"+fence.Name())
		if isAbsent(err, fence.Name()) {
			return remote.BackupGuardFenceMissing, nil
		} else if err != nil {
			return remote.BackupGuardHeld, err
		}
		if status, err := protocol.ParseInstanceStatus(held.Data.Payload); err != nil {
			return remote.BackupGuardHeld, fail(remote.ReasonWriteRefused)
		} else if !status.Fenced {
			return remote.BackupGuardFenceMissing, nil
		}
	}
	unlabel := map[string]map[string]map[string]*string{"metadata": {"labels": {protocol.BackupGuardLabel: nil}}}
	err := s.client.send(ctx, http.MethodPatch, namespacesPath+"/"+url.PathEscape(release.Namespace), unlabel)
	if err != nil && !isAbsent(err, release.Namespace) {
		return remote.BackupGuardHeld, err
	}
	if s.spec.Mode != remote.Manage {
		if _, fatal := refusal(s.tidyBackupGuard(ctx)); fatal != nil {
			return remote.BackupGuardHeld, fatal
		}
	}
	return remote.BackupGuardLifted, nil
}

// tidyBackupGuard removes, from a cluster that is no longer enrolled, the
// admission record, and the guard too once it has nothing left to keep.
func (s *session) tidyBackupGuard(ctx context.Context) error {
	if len(s.spec.ControlPlaneAddresses) == 0 {
		return nil
	}
	if _, err := s.client.get(ctx, configMapsPath+"/"+trustRef.Name()); !isAbsent(err, trustRef.Name()) {
		return err
	}
	if err := s.remove(ctx, installed{name: admissionRef.Name(), path: configMapsPath + "/" + admissionRef.Name()}); err != nil {
		return err
	}
	var guarded struct {
		Items [1]*object `json:"items"`
	}
	query := url.Values{"labelSelector": {protocol.BackupGuardLabel}, "limit": {"1"}}
	if _, err := s.client.call(ctx, http.MethodGet, namespacesPath+"?"+query.Encode(), nil, &guarded, maxObjectBytes); err != nil || guarded.Items[0] != nil {
		return err
	}
	for _, g := range slices.Backward(backupGuardObjects) {
		if err := s.remove(ctx, installed{name: g.Metadata.Name, path: g.path()}); err != nil {
			return err
		}
	}
	return nil
}
