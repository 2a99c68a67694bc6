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
	backupGuardObjects = parsePolicy(backupGuardManifest)
	backupAdmissionRef = protocol.Ref{Kind: protocol.KindBackupAdmission}
)

// keepBackupAdmission renews the backup admission at every check of the policies, and with back-off while
// that fails.
func (s *session) keepBackupAdmission(ctx context.Context, recheck bool) error {
	if len(s.spec.ControlPlaneAddresses) == 0 || (s.isHealthy(&s.backupAdmission) && !recheck) {
		return nil
	}
	refused, fatal := s.splitError(s.admitBackups(ctx))
	if fatal != nil {
		return fatal
	}
	// An API server takes a moment to enforce a new policy.
	s.needsRetry = s.needsRetry || refused != nil
	s.setHealth(&s.backupAdmission, "backup guard", refused)
	return nil
}

// admitBackups installs the backup guard and tests it with a dry run. If the dry run is denied, it writes
// the signed backup admission.
func (s *session) admitBackups(ctx context.Context) error {
	if err := s.installPolicy(ctx, backupGuardObjects); err != nil {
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
	if s.signedBackupAdmission == "" {
		if s.signedBackupAdmission, err = protocol.SignBackupAdmission(s.keys.Active, s.audience(), s.spec.ControlPlaneAddresses); err != nil {
			return fail(remote.ReasonInstructionInvalid)
		}
	}
	var held fingerprint
	if s.locked(func() { held = s.cache.backupAdmission }); held == expectedSum(backupAdmissionRef, s.signedBackupAdmission) {
		return nil
	}
	return s.put(ctx, backupAdmissionRef, s.signedBackupAdmission, held != fingerprint{}, func(string) error { return nil })
}

// releaseBackupGuard removes the namespace's label itself, so it works after the runner is gone.
func (s *session) releaseBackupGuard(ctx context.Context, fence protocol.Ref, release remote.BackupGuardRelease) (remote.BackupGuardState, error) {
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
		if _, fatal := splitRefusal(s.tidyBackupGuard(ctx)); fatal != nil {
			return remote.BackupGuardHeld, fatal
		}
	}
	return remote.BackupGuardLifted, nil
}

// tidyBackupGuard cleans up a cluster that has no trust bundle. It removes the backup admission, and also
// the backup guard if no namespace has its label.
func (s *session) tidyBackupGuard(ctx context.Context) error {
	if len(s.spec.ControlPlaneAddresses) == 0 {
		return nil
	}
	if _, err := s.client.get(ctx, configMapsPath+"/"+trustRef.Name()); !isAbsent(err, trustRef.Name()) {
		return err
	}
	if err := s.remove(ctx, installed{name: backupAdmissionRef.Name(), path: configMapsPath + "/" + backupAdmissionRef.Name()}); err != nil {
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
