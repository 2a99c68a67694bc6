package status

import (
	"cmp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family/schedule"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// observeInstance copies what the runner's record says. While there is no record to read, the
// status keeps what was seen last, and the condition Stale says so.
func (b *builder) observeInstance() {
	delete(b.status.EngineDetails, detailNextBackup)
	before := *b.status.DeepCopy()
	engine := b.Instance.Status.Engine
	if b.Instance.StatusPresence == observed.Present {
		b.status.AppliedRevision = min(b.Instance.Status.AppliedRevision, b.Deployment.Spec.Revision)
	}
	if engine != nil {
		b.set(b.check(v1alpha1.ConditionEngineReady, engine.Ready, "Every instance is ready."))
		b.set(b.check(v1alpha1.ConditionConnectivityReady, engine.Connectivity, "The read-write endpoint has a ready primary."))
		b.describe(*engine)
	} else {
		b.keep(v1alpha1.ConditionEngineReady)
		b.keep(v1alpha1.ConditionConnectivityReady)
	}
	b.backup(engine)
	b.replication(engine)
	b.storage(engine)
	b.drain(engine)
	b.describeCredentials()
	b.status.LastBackup = b.Backups.Last

	if engine != nil && (b.status.LastObservedAt == nil || observationDiffers(before, b.status)) {
		b.status.LastObservedAt = &metav1.Time{Time: b.Now}
	}
	// This follows from the clock, and is no observation.
	if next := NextBackup(b.State); !next.IsZero() && b.status.EngineDetails != nil {
		b.status.EngineDetails[detailNextBackup] = next.Format(time.RFC3339)
	}
}

const detailNextBackup = "backup.nextScheduledAt"

// NextBackup is when the service's schedule next calls for a backup. It is zero if none will be taken.
func NextBackup(s placement.State) time.Time {
	if !s.Running() || s.Deployment.Spec.Hibernated || s.Deployment.Spec.Configuration.Backup == nil || s.Deployment.Spec.Bucket == "" {
		return time.Time{}
	}
	return schedule.Next(s.Deployment.Spec.Configuration.Backup.Schedule, s.Now)
}

// observationDiffers leaves out the generation that each condition is stamped with.
func observationDiffers(before, after v1alpha1.ManagedServiceStatus) bool {
	reasons := func(status v1alpha1.ManagedServiceStatus) map[string]string {
		byType := map[string]string{}
		for _, condition := range status.Conditions {
			byType[condition.Type] = condition.Reason
		}
		return byType
	}
	same := equality.Semantic.DeepEqual
	return before.AppliedRevision != after.AppliedRevision || !same(before.EngineDetails, after.EngineDetails) ||
		!same(before.Usage, after.Usage) || !same(reasons(before), reasons(after))
}

func (b *builder) keep(name string) {
	if b.get(name) == nil {
		b.set(unknown(name, reasonNotObserved, "The runner has not reported on the instance yet."))
	}
}

func (b *builder) check(name string, result protocol.Check, passed string) metav1.Condition {
	if result.OK {
		return isTrue(name, reasonAvailable, passed)
	}
	return fails(name, b.explain(result.Reason))
}

func (b *builder) backup(engine *protocol.Engine) {
	const name = v1alpha1.ConditionBackupReady
	spec := b.Deployment.Spec
	claim := spec.Catalog.Plan.Backup.ObjectBucketClaimName
	switch {
	case spec.Configuration.Backup == nil:
		b.set(isFalse(name, string(protocol.ReasonBackupDisabled), "spec.parameters.backup.enabled is false."))
	case b.BucketClaim == observed.Absent || spec.Bucket == "":
		b.set(fails(name, BucketClaimMissing(b.Service.Namespace, claim)))
	case b.PlaneFails(v1alpha1.ConditionObjectStoreReachable):
		b.set(fails(name, refusal.New(v1alpha1.ReasonBackupStoreUnreachable, "The cluster cannot reach the backup store. %s", b.family().Advice.StoreUnreachable)))
	case engine != nil && engine.Backup.OK && spec.ArchiveBreak != nil && b.status.AppliedRevision < spec.ArchiveBreak.Revision:
		// The runner has yet to learn of the break.
		b.set(fails(name, b.explain(protocol.ReasonBaseBackupPending)))
	case engine != nil && engine.Backup.OK && b.Backups.FailedVerification != "":
		b.set(fails(name, refusal.New(v1alpha1.ReasonVerificationFailed,
			"The backup %s did not open in a trial restore. Take a Backup, and ask for a VerifyBackup of that.", b.Backups.FailedVerification)))
	case engine != nil:
		b.set(b.check(name, engine.Backup, b.family().Advice.BackupsWork))
	default:
		b.keep(name)
	}
}

// BucketClaimMissing has a manifest on one line, since it is also shown as a warning.
func BucketClaimMissing(project, claim string) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonBucketClaimMissing,
		"Backups need the ObjectBucketClaim %[2]s in this Project, and it is missing or not Bound. To create it, run: echo '%[3]s' | kubectl create -n %[1]s -f -",
		project, claim, kubedc.BucketClaimManifest(project, claim))
}

// describe derives every name itself; the runner contributes counts, a UID and a version.
func (b *builder) describe(engine protocol.Engine) {
	instance := deployment.Instance(b.Deployment.Spec, b.Disposition.Spec)
	// The UID of an engine that is gone stays, because a RestoreInPlace must name it.
	uid := cmp.Or(string(engine.UID), b.status.EngineDetails[v1alpha1.DetailEngineUID])
	b.status.EngineDetails = map[string]string{
		"readyInstances": strconv.Itoa(int(engine.ReadyInstances)),
		"hibernated":     strconv.FormatBool(engine.Ready.Reason == protocol.ReasonHibernated),
	}
	if uid != "" {
		b.status.EngineDetails[v1alpha1.DetailEngineUID] = uid
	}
	if engine.Version != "" {
		b.status.EngineDetails["version"] = engine.Version
	}
	if engine.Primary > 0 {
		b.status.EngineDetails["currentPrimary"] = instance.MemberName(engine.Primary)
	}
	b.describeBackups()

	b.status.Endpoints = nil
	for _, endpoint := range b.family().Endpoints {
		if endpoint.StandbysOnly && b.Deployment.Spec.Configuration.Size.Instances == 1 {
			continue
		}
		shown := v1alpha1.Endpoint{
			Name: endpoint.Name, Verification: v1alpha1.EndpointUnverified,
			Addresses: []v1alpha1.EndpointAddress{{Host: endpoint.Host(instance), Port: endpoint.Port}},
		}
		if engine.Connectivity.OK && (!endpoint.StandbysOnly || engine.ReadyInstances > 1) {
			shown.Verification = v1alpha1.EndpointVerified
		}
		b.status.Endpoints = append(b.status.Endpoints, shown)
	}
}

func (b *builder) describeBackups() {
	spec, details := b.Deployment.Spec, b.status.EngineDetails
	backup := spec.Configuration.Backup
	if details["backup.enabled"] = strconv.FormatBool(backup != nil); backup == nil {
		return
	}
	details["backup.schedule"], details["backup.timeZone"] = backup.Schedule, "UTC"
	details["backup.retentionPolicy"] = strconv.Itoa(int(backup.RetentionDays)) + "d"
	if spec.Bucket != "" {
		details["backup.destination"] = deployment.ArchivePath(spec)
	}
}

func (b *builder) describeCredentials() {
	if b.Instance.StatusPresence != observed.Present {
		return
	}
	spec := b.Deployment.Spec
	b.status.Credentials = nil
	for _, role := range deployment.Roles(spec) {
		taken, wanted := b.Instance.Status.Credential(protocol.Role(role)), deployment.Credential(spec, role)
		if taken.Version == 0 {
			continue
		}
		credential := v1alpha1.CredentialStatus{
			Role: role, SecretName: b.family().RoleSecret(deployment.Instance(spec, b.Disposition.Spec), taken.Role),
			Version: min(taken.Version, wanted.Version), Fingerprint: taken.Fingerprint,
		}
		if wanted.Version > 1 {
			credential.RotatedAt = &wanted.RotatedAt
		}
		b.status.Credentials = append(b.status.Credentials, credential)
	}
}
