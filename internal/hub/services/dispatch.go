package services

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// markDispatched is conditional on the disposition as it was read. So either it
// or a Withdrawn outcome is written, never both, even by a leader that was paused.
func (s *pass) markDispatched(ctx context.Context) (err error) {
	if !s.live() || s.dispatched() || s.Deployment == nil || !s.planeActive() || s.ending() {
		return nil
	}
	s.Disposition.Status.DispatchedAt = &metav1.Time{Time: s.Now}
	s.Disposition, err = s.dispositions.UpdateStatus(ctx, s.Disposition, metav1.UpdateOptions{})
	return err
}

// push tells the connector what the cluster should hold, and what to look for there.
func (s *pass) push(context.Context) error {
	if s.Disposition == nil {
		return nil
	}
	placement := s.Disposition.Spec
	intent := remote.Intent{Generation: placement.Generation, Binding: bindingOf(placement), Actions: s.errands()}
	inCluster := s.Disposition.Status.Held() && s.dispatched()
	if !inCluster && intent.Actions == (remote.Actions{}) {
		s.Connector.ForgetInstance(placement.DataPlane, s.ID.UID)
		return nil
	}

	if inCluster && s.live() && s.Watched {
		intent.RestoreKeys = s.restoreKeys()
		intent.Instruction = deployment.Instruction(s.Deployment.Spec, placement, s.planeActive())
		if instruction := intent.Instruction; instruction != nil {
			instruction.Provisioned = s.provisioned()
			if instruction.Backup != nil {
				intent.BackupKeys = s.keys
			}
		}
	}
	if inCluster && s.fenced() {
		intent.VerifyNamespace = placement.InstanceNamespace
	}
	s.Connector.SetInstance(placement.DataPlane, s.ID.UID, intent)
	return nil
}

// provisioned means that a revision has been applied. After a restore of etcd, only the instruction in the cluster may say so.
func (s *pass) provisioned() bool {
	read, _ := s.readBacks.of(s.Disposition.Spec.DataPlane, s.Disposition.Spec.Generation)
	return s.Deployment.Status.AppliedSequence > 0 || s.Instance.Status.AppliedSequence > 0 || read.instructions[s.ID.UID].Provisioned
}

// fenced means that the runner can no longer create the instance. Only from
// then on does a missing namespace prove anything, so only then is it read.
func (s *pass) fenced() bool {
	switch s.Disposition.Status.Outcome {
	case v1alpha1.OutcomeRetained:
		return true
	case v1alpha1.OutcomeRemoteOutcomeUnknown:
		return s.trustRemoved()
	default:
		return s.Deployment != nil && s.Deployment.Spec.Deletion != nil && s.Instance.Status.Receipt != nil
	}
}

func (s *pass) trustRemoved() bool {
	if s.Plane == nil {
		return false
	}
	release := s.Plane.Status.Registration.RemoteRelease
	return release != nil && release.State == v1alpha1.RemoteReleaseReleased
}
