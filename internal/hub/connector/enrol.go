package connector

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

var (
	trustRef = protocol.Ref{Kind: protocol.KindTrust}
	pinRef   = protocol.Ref{Kind: protocol.KindPin}
)

// manage writes the trust bundle before any instruction, so that a runner
// always knows a key before it meets that key's signature.
func (s *session) manage(ctx context.Context, resync bool) error {
	recheck := resync && s.polls%pollsPerPolicyCheck == 0
	if recheck {
		if err := s.verify(ctx); err != nil {
			return err
		}
	}
	refused, fatal := s.splitError(s.enrol(ctx))
	if fatal != nil {
		return fatal
	}
	s.setHealth(&s.enrolment, "trust bundle", refused)
	if reason := ReasonOf(refused); reason == remote.ReasonSuperseded || reason == remote.ReasonEnrolledElsewhere || reason == remote.ReasonGrantUnconfirmed {
		s.update("", func() { s.stateGuard = healthOf(refused) })
		return nil // another registration owns the cluster
	}
	if recheck || !s.isHealthy(&s.stateGuard) {
		if refused, fatal = s.splitError(s.installPolicy(ctx, stateGuardObjects)); fatal != nil {
			return fatal
		}
		s.setHealth(&s.stateGuard, "runner-state guard", refused)
	}
	if err := s.keepBackupAdmission(ctx, recheck); err != nil {
		return err
	}
	return s.deliverAll(ctx, resync)
}

func (s *session) enrol(ctx context.Context) error {
	trust := protocol.Trust{Audience: s.audience(), Keys: s.keys.Published, HeartbeatTimeout: s.options.HeartbeatTimeout}
	var held fingerprint
	var pin *protocol.Pin
	s.locked(func() { trust.Config, held, pin = s.plane.config, s.cache.trust, s.cache.pin })

	if s.spec.GrantUnconfirmed && held == (fingerprint{}) {
		return fail(remote.ReasonGrantUnconfirmed)
	}
	if pin != nil && !pin.Admits(trust.Audience) && pin.Audience.Plane == trust.Audience.Plane {
		return fail(remote.ReasonSuperseded)
	}
	if payload := protocol.Encode(trust); held != expectedSum(trustRef, payload) {
		if err := s.put(ctx, trustRef, payload, held != fingerprint{}, s.mayReplaceTrust); err != nil {
			return err
		}
	}
	if pin != nil && !pin.Admits(trust.Audience) {
		// Release the other plane's pin. That plane's trust bundle is gone, or ours could not have been written.
		released := protocol.Pin{Audience: pin.Audience, Released: true}
		return s.put(ctx, pinRef, protocol.Encode(released), true, func(existing string) error {
			if existing != protocol.Encode(*pin) {
				return errNothingToWrite
			}
			return nil
		})
	}
	return nil
}

// mayReplaceTrust refuses to overwrite the trust bundle of a later generation or of another plane.
func (s *session) mayReplaceTrust(existing string) error {
	trust, err := protocol.ParseTrust(existing)
	readable := err == nil // a damaged bundle may be replaced
	switch {
	case readable && trust.Audience.Plane != s.plane.name:
		return fail(remote.ReasonEnrolledElsewhere)
	case readable && trust.Audience.Generation > s.spec.Generation:
		return fail(remote.ReasonSuperseded)
	}
	return nil
}

// errNothingToWrite lets mayReplace call off a write that is no longer needed.
var errNothingToWrite = errors.New("nothing to write")

// put writes a ConfigMap. An update is conditional on the version that mayReplace accepted, so a paused
// former leader cannot undo newer work. The cache learns of the write from the watch.
func (s *session) put(ctx context.Context, ref protocol.Ref, payload string, exists bool, mayReplace func(existing string) error) error {
	if err := s.verify(ctx); err != nil {
		return err
	}
	configMap, path := ref.ConfigMap(payload), configMapsPath+"/"+ref.Name()
	var err error
	for range 3 { // a conflict means only that the cache is behind
		if !exists {
			configMap.ResourceVersion = ""
			if err = s.create(ctx, configMapsPath, configMap); !isConflict(err) {
				return err
			}
		}
		var existing object
		existing, err = s.client.get(ctx, path)
		if exists = !isAbsent(err, ref.Name()); !exists {
			continue
		}
		if err != nil || (existing.Data.Payload == payload && existing.Metadata.Labels.Kind == ref.Kind) {
			return err
		}
		if err = mayReplace(existing.Data.Payload); errors.Is(err, errNothingToWrite) {
			return nil
		} else if err != nil {
			return err
		}
		configMap.ResourceVersion = existing.Metadata.ResourceVersion
		if err = s.client.send(ctx, http.MethodPut, path, configMap); !isConflict(err) {
			return err
		}
	}
	return err
}

// create makes the runner's namespace if need be: the hub may arrive before the
// runner's manifests do.
func (s *session) create(ctx context.Context, collection string, o any) error {
	err := s.client.send(ctx, http.MethodPost, collection, o)
	if !isAbsent(err, protocol.Namespace) {
		return err
	}
	namespace := &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: protocol.Namespace},
	}
	if err := s.client.send(ctx, http.MethodPost, namespacesPath, namespace); err != nil && !isConflict(err) {
		return err
	}
	return s.client.send(ctx, http.MethodPost, collection, o)
}
