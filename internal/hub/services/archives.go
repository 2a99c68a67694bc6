package services

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The hub reaches no object store itself. When the last backup of a destroyed instance has expired,
// it grants the removal of the instance's archives to the runner of one of the Project's clusters.

// removalRecheck is how often a removal that is due is looked at, while it waits for a restore, a cluster or the bucket's keys.
const removalRecheck = time.Minute

// rememberArchives runs while a destroyed instance's deployment still says where they are.
func rememberArchives(ctx context.Context, s *scope) error {
	deletion := s.Deployment.Spec.Deletion
	if s.Disposition == nil || s.Disposition.Status.Outcome != v1alpha1.OutcomeDestroyed || deletion == nil || !deletion.RemovesArchive {
		return nil
	}
	archives := backup.ArchivesOf(s.Deployment, s.Instance.Status.Publication, s.Now)
	if err := s.Ledger.RememberArchives(ctx, archives); err != nil {
		return err
	}
	s.expiry.add(archives)
	return nil
}

// removalKey names a removal by the UID under which a runner knows it.
type removalKey struct {
	namespace string
	uid       types.UID
}

func (k removalKey) Project() string { return k.namespace }

// removalUID differs from the instance's, whose record in its own cluster has a receipt already.
func removalUID(instance types.UID) types.UID {
	return types.UID(uuid.NewSHA1(uuid.NameSpaceURL, []byte("archives/"+instance)).String())
}

// archiveExpiry is the loop that removes archives.
type archiveExpiry struct {
	*reconciler
	queue *controller.Loop[removalKey]
	// removals maps a removalUID to its *removal.
	removals sync.Map
}

// removal is changed only by its own reconcile.
type removal struct {
	accounting.ExpiringArchives
	// plane has the connector's intent for it, if one has.
	plane string
}

func newArchiveExpiry(r *reconciler) *archiveExpiry {
	e := &archiveExpiry{reconciler: r}
	e.queue = controller.NewLoop("archives", e.reconcileRemoval)
	return e
}

func (e *archiveExpiry) add(archives accounting.ExpiringArchives) {
	uid := removalUID(archives.Instance.UID)
	e.removals.LoadOrStore(uid, &removal{ExpiringArchives: archives})
	e.enqueueRemoval(uid)
}

func (e *archiveExpiry) enqueueRemoval(uid types.UID) {
	if known, ok := e.removals.Load(uid); ok {
		e.queue.Add(removalKey{known.(*removal).Project.Name, uid})
	}
}

func (e *archiveExpiry) run(ctx context.Context) {
	e.Connector.Subscribe(func(change remote.Change) { e.enqueueRemoval(change.Instance) })
	e.Cache.Backups.OnChange(ctx, func(b *v1alpha1.ServiceBackup) { e.enqueueRemoval(removalUID(b.Spec.InstanceUID())) })
	e.Cache.Operations.OnChange(ctx, func(o *v1alpha1.ServiceOperation) {
		if d := e.Cache.Dispositions.Get(e.HubNamespace, disposition.Name(o.Spec.ServiceUID)); d != nil && o.Status.Phase.Final() {
			e.enqueueRemoval(removalUID(d.Spec.InstanceUID()))
		}
	})
	// It fails only when the term has ended, and the queue then stops at once.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		stored, err := e.Ledger.ExpiringArchives(ctx)
		for _, archives := range stored {
			e.add(archives)
		}
		return err == nil, nil
	})
	e.queue.Run(ctx, 1)
}

func (e *archiveExpiry) reconcileRemoval(ctx context.Context, k removalKey) (time.Duration, error) {
	known, ok := e.removals.Load(k.uid)
	if !ok {
		return 0, nil
	}
	r := known.(*removal)
	if wait := time.Until(backup.RemovableAt(r.ExpiringArchives, e.Cache.Backups.By(controller.ByInstance, string(r.Instance.UID)))); wait > 0 {
		return wait, nil
	}
	if receipt := e.Connector.Instance(r.plane, k.uid).Status.Receipt; receipt != nil {
		if d := e.placementOf(k.namespace, r.Instance.UID); d != nil {
			e.Events.Eventf(d, corev1.EventTypeNormal, v1alpha1.ReasonArchiveRemoved, "The last backup has expired, and the archive was removed from the bucket %s", r.Bucket)
		}
		return 0, e.forget(ctx, k, r, "An expired archive was removed")
	}

	project, _, err := findProject(ctx, e.Management, k.namespace)
	if err != nil {
		return 0, err
	}
	claim, presence := e.Management.BucketClaim(k.namespace, r.BucketClaim.Name)
	if project.UID != r.Project.UID || presence == observed.Present && cmp.Or(r.BucketClaim.UID, claim.UID) != claim.UID {
		return 0, e.forget(ctx, k, r, "An archive went with its bucket claim")
	}
	plane := e.planeFor(r.ExpiringArchives)
	if plane == nil || presence != observed.Present {
		return removalRecheck, nil
	}
	return removalRecheck, e.grant(ctx, k, r, plane)
}

func (e *archiveExpiry) forget(ctx context.Context, k removalKey, r *removal, why string) error {
	if err := e.Ledger.ForgetArchives(ctx, r.Instance.UID); err != nil {
		return err
	}
	klog.InfoS(why, "project", k.namespace, "service", r.Instance.Name, "bucket", r.Bucket, "archives", r.Names)
	e.Connector.ForgetInstance(r.plane, k.uid)
	e.removals.Delete(k.uid)
	return nil
}

// planeFor returns a plane of the Project that can remove the archives now, or nil. It prefers the one that wrote them.
func (e *archiveExpiry) planeFor(archives accounting.ExpiringArchives) *v1alpha1.ServiceDataPlane {
	able := slices.DeleteFunc(e.Cache.Planes.By(controller.ByProject, archives.Project.Name), func(p *v1alpha1.ServiceDataPlane) bool {
		seen := e.Connector.Plane(p.Name)
		return p.Spec.Source.ProjectUID != archives.Project.UID || p.Status.Registration.Phase != v1alpha1.RegistrationActive || !p.Status.Ready ||
			watchedUnder(seen) == remote.Binding{} || seen.Report == nil || !seen.Report.Recovers
	})
	if len(able) == 0 {
		return nil
	}
	if own := slices.IndexFunc(able, func(p *v1alpha1.ServiceDataPlane) bool { return p.Name == archives.DataPlane }); own >= 0 {
		return able[own]
	}
	return slices.MinFunc(able, func(a, b *v1alpha1.ServiceDataPlane) int { return cmp.Compare(a.Name, b.Name) })
}

// grant has the connector deliver the removal, if uncached reads confirm that nobody needs the archives. No restore can start from an expired backup afterwards.
func (e *archiveExpiry) grant(ctx context.Context, k removalKey, r *removal, plane *v1alpha1.ServiceDataPlane) error {
	if needed, err := e.needed(ctx, r.ExpiringArchives); needed || err != nil {
		return err
	}
	bucket, presence, err := e.Management.ReadBucket(ctx, k.namespace, r.BucketClaim.Name)
	if err != nil || presence != observed.Present || bucket.Name != r.Bucket {
		return err
	}
	instruction := &protocol.Instruction{Action: protocol.ActionRemoveArchives, Sequence: 1, Instance: protocol.Instance{UID: k.uid, Name: r.Instance.Name}}
	for _, name := range r.Names {
		instruction.Archives = append(instruction.Archives, protocol.Backup{Endpoint: r.Endpoint, Bucket: r.Bucket, ArchiveName: name})
	}
	if r.plane != plane.Name {
		e.Connector.ForgetInstance(r.plane, k.uid)
	}
	seen := e.Connector.Plane(plane.Name)
	r.plane = plane.Name
	e.Connector.SetInstance(r.plane, k.uid, remote.Intent{Generation: seen.Generation, Binding: seen.Binding, Instruction: instruction, BackupKeys: keysOf(bucket)})
	return nil
}

// needed counts an unreadable record as one that needs the archives.
func (e *archiveExpiry) needed(ctx context.Context, archives accounting.ExpiringArchives) (bool, error) {
	api, namespace := e.Client.ServicesV1alpha1(), archives.Project.Name
	records, recordsErr := api.ServiceBackups(namespace).List(ctx, metav1.ListOptions{})
	// The operations are read before the services, so that a restore which makes its target meanwhile shows in one of them.
	operations, operationsErr := api.ServiceOperations(namespace).List(ctx, metav1.ListOptions{})
	services, servicesErr := api.ManagedServices(namespace).List(ctx, metav1.ListOptions{})
	if err := cmp.Or(recordsErr, operationsErr, servicesErr); err != nil {
		return true, err
	}
	for _, resource := range []string{"servicebackups", "serviceoperations", "managedservices"} {
		if unreadable, err := e.Cache.Stores.Unreadable(ctx, resource, namespace); err != nil || len(unreadable) > 0 {
			return true, err
		}
	}
	return time.Now().Before(backup.RemovableAt(archives, apiresult.Pointers(records.Items))) || backup.BeingRead(archives, operations.Items, services.Items), nil
}
