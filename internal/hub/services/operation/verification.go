package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A VerifyBackup is a restore into a scratch service, which is placed, charged and destroyed like any other.
// The operation first stores what it has seen in its result. From that the backup gets its verification, and the scratch service its end.

func scratchTarget(o *Operation) v1alpha1.RestoreTarget {
	return v1alpha1.RestoreTarget{
		Name:         "verify-" + shortDigest(string(o.UID)),
		Placement:    v1alpha1.Placement{Mode: v1alpha1.PlacementTenantCluster},
		Connectivity: v1alpha1.Connectivity{ClassRef: v1alpha1.NameReference{Name: v1alpha1.ConnectivityTenantNative}},
		Topology:     &v1alpha1.Topology{Instances: new(int32(1))},
		Parameters:   &runtime.RawExtension{Raw: []byte(`{"backup": {"enabled": false}}`)},
	}
}

func shortDigest(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:5])
}

func verificationOutcome(in Inputs, o *Operation) *transition {
	scratch := in.Restore.Target
	switch seen := VerificationOf(o); {
	case seen != nil && MadeBy(o, scratch):
		return nil
	case seen != nil && seen.Result == v1alpha1.VerificationSucceeded:
		return to(v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted, "The backup was restored and opened in %s.", time.Duration(seen.RestoreSeconds)*time.Second)
	case seen != nil:
		return fail(v1alpha1.ReasonVerificationFailed, "The backup could not be restored. Take a new Backup, and verify it. "+
			"To see why this one fails, name it in a RestoreToNew, whose service stays.")
	case !MadeBy(o, scratch) || !opened(scratch) && !restoreFails(scratch):
		return restoreOutcome(in, o)
	}
	result := v1alpha1.VerificationFailed
	if opened(scratch) {
		result = v1alpha1.VerificationSucceeded
	}
	t := to(v1alpha1.OperationRunning, v1alpha1.ReasonInProgress, "The scratch service has given its result, and is being destroyed.")
	t.result = map[string]string{
		v1alpha1.ResultVerification:   string(result),
		v1alpha1.ResultVerifiedAt:     in.Now.UTC().Format(time.RFC3339),
		v1alpha1.ResultRestoreSeconds: strconv.FormatInt(int64(in.Now.Sub(scratch.CreationTimestamp.Time).Seconds()), 10),
	}
	return t
}

// VerificationOf returns what a VerifyBackup has seen, or nil while it has seen nothing.
func VerificationOf(o *Operation) *v1alpha1.BackupVerification {
	result := o.Status.Result
	at, err := time.Parse(time.RFC3339, result[v1alpha1.ResultVerifiedAt])
	if err != nil {
		return nil
	}
	seconds, _ := strconv.ParseInt(result[v1alpha1.ResultRestoreSeconds], 10, 64)
	return &v1alpha1.BackupVerification{Result: v1alpha1.VerificationResult(result[v1alpha1.ResultVerification]), At: metav1.Time{Time: at}, RestoreSeconds: seconds, Operation: o.Name}
}

// NeedsScratch reports whether the operation, which is nil if it is gone, still needs the scratch service.
func NeedsScratch(o *Operation, scratch *v1alpha1.ManagedService) bool {
	return o != nil && MadeBy(o, scratch) && !o.Status.Phase.Final() && VerificationOf(o) == nil
}

// ScheduledVerification returns the next VerifyBackup that parameters.backup.verifyEveryDays calls for, and when it is due.
// It is nil if there is none to wait for. Its name follows from the one before it, so it is created once however often that is tried.
func ScheduledVerification(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment, operations []*Operation) (*Operation, time.Time) {
	values, _ := parameters.Parse(d.Spec.Parameters)
	unfinished := func(o *Operation) bool {
		return o.Spec.Type == v1alpha1.OperationVerifyBackup && !o.Status.Phase.Final()
	}
	if values.Backup.VerifyEveryDays == 0 || d.Spec.Configuration.Backup == nil || service.Status.LastBackup == nil || slices.ContainsFunc(operations, unfinished) {
		return nil, time.Time{}
	}
	var last time.Time
	if at := d.Status.VerificationScheduledAt; at != nil {
		last = at.UTC()
	}
	name := service.Name + "-verify-" + shortDigest(string(service.UID)+last.Format(time.RFC3339))
	return &Operation{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: service.Namespace},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID, Type: v1alpha1.OperationVerifyBackup, IdempotencyKey: name,
		},
	}, last.AddDate(0, 0, int(values.Backup.VerifyEveryDays))
}
