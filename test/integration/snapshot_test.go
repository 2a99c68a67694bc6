package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/servicehub/servicehub/internal/hub/storage"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	"github.com/servicehub/servicehub/pkg/generated/informers/externalversions"
)

// restoreDrill is a sandbox whose hub takes scheduled snapshots.
type restoreDrill struct {
	*env
	snapshots string
}

func newRestoreDrill(t *testing.T, members int) restoreDrill {
	snapshots := filepath.Join(testDir(t), "snapshots")
	e := privateEnv(t, withHubFlags("--snapshot-dir="+snapshots, "--snapshot-interval=2s"), func(o *sandbox.Options) { o.EtcdMembers = members })
	return restoreDrill{env: e, snapshots: snapshots}
}

// nextSnapshot returns a copy of a scheduled snapshot that was begun after the call.
func (d restoreDrill) nextSnapshot(t *testing.T) string {
	t.Helper()
	kept, now := filepath.Join(t.TempDir(), "snapshot"), time.Now().UTC().Format("servicehub-20060102T150405Z.db")
	eventually(t, "the next snapshot is taken", func() error {
		files, err := filepath.Glob(filepath.Join(d.snapshots, "*.db"))
		if len(files) == 0 || filepath.Base(slices.Max(files)) <= now {
			return errors.Join(err, fmt.Errorf("there are %v", files))
		}
		return os.Link(slices.Max(files), kept)
	})
	return kept
}

// restore follows docs/operators/operations.md.
func (d restoreDrill) restore(t *testing.T, snapshot string) {
	t.Helper()
	hub, members := d.Hubs()[0], d.EtcdMembers()
	hub.Stop()
	if len(members) == 0 {
		_, err := maintain(t, append([]string{"restore", snapshot}, storeFlags(hub)...)...)
		check(t, err)
	}
	var peers []string
	for i, member := range members {
		member.Stop()
		peers = append(peers, fmt.Sprintf("member-%d=unix://peer:%d", i, i+1))
	}
	revision := storage.RevisionAt(time.Now())
	for i, member := range members {
		name, peer, _ := strings.Cut(peers[i], "=")
		_, err := maintain(t, "restore", snapshot, fmt.Sprint("--revision=", revision), "--member-dir="+filepath.Join(member.Spec().Dir, member.Spec().Name),
			"--name="+name, "--initial-advertise-peer-urls="+peer, "--initial-cluster="+strings.Join(peers, ","))
		check(t, err)
	}
	for _, member := range members {
		check(t, member.Start())
	}
	check(t, hub.Start())
	check(t, d.AwaitHub(deadline(t)))
}

// followServices returns a function that waits until an informer, started now, holds exactly these services.
func followServices(t *testing.T, p *project) func(names ...string) {
	client, err := versioned.NewForConfig(p.env.OperatorConfig())
	check(t, err)
	factory := externalversions.NewSharedInformerFactoryWithOptions(client, 0, externalversions.WithNamespace(p.name))
	lister := factory.Services().V1alpha1().ManagedServices().Lister()
	factory.Start(t.Context().Done())
	return func(want ...string) {
		t.Helper()
		eventually(t, fmt.Sprint("the informer holds ", want), func() error {
			services, err := lister.List(labels.Everything())
			var got []string
			for _, service := range services {
				got = append(got, service.Name)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Errorf("it holds %v", got)
			}
			return err
		})
	}
}

func TestARestoreDestroysNothingAndHoldsWhatTheHubHasForgotten(t *testing.T) {
	t.Parallel()
	for name, members := range map[string]int{"embedded": 0, "external": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newRestoreDrill(t, members)
			p, departed := d.newProject(t), d.newProject(t)
			c := p.activeCluster(t, "db")
			informed := followServices(t, p)
			departed.createService(t, departed.newService("private", "none"))
			doomed := p.newService("doomed", "db")
			doomed.Spec.DeletionPolicy, doomed.Annotations = v1alpha1.DeletionDelete, map[string]string{v1alpha1.AnnotationConfirmDelete: "doomed"}
			doomed = p.createService(t, doomed)
			kept := p.readyService(t, "kept", "db")
			p.awaitServiceCondition(t, "doomed", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
			check(t, p.admin.hub.ServiceDataPlaneGrants(p.name).Delete(t.Context(), "db", metav1.DeleteOptions{}))
			c.awaitPhase(t, v1alpha1.RegistrationRevoking)
			awaitMetrics(t, d.Hubs()[0], samples{`planes{phase="Revoking"}`: 1, "planes_revoking_with_instances": 1})

			snapshot := d.nextSnapshot(t)
			check(t, d.kube.CoreV1().Namespaces().Delete(t.Context(), departed.name, metav1.DeleteOptions{}))
			c.grant(t, "reinstating")
			c.awaitPhase(t, v1alpha1.RegistrationActive)
			p.expand(t, kept, "20Gi")
			forgotten := p.readyService(t, "forgotten", "db")
			check(t, p.admin.hub.ManagedServices(p.name).Delete(t.Context(), "doomed", metav1.DeleteOptions{}))
			p.awaitOutcomeOf(t, doomed, v1alpha1.OutcomeDestroyed)
			informed("forgotten", "kept")
			d.kubectl().run(t, "wait", "--for=delete", "namespace/"+departed.name, "--timeout="+patience.String())
			check(t, d.AddProject(deadline(t), departed.name))

			restoredAt := time.Now().Truncate(time.Second)
			d.restore(t, snapshot)
			if inherited := d.kubectl().run(t, "get", "managedservices", "-n", departed.name, "-o=name"); inherited != "" {
				t.Errorf("a new Project has its namesake's %s", inherited)
			}
			c.awaitPlane(t, "has its whole grace again", func(plane *v1alpha1.ServiceDataPlane) error {
				if r := plane.Status.Registration; r.Phase != v1alpha1.RegistrationRevoking || r.Revocation.Deadline.Time.Before(restoredAt.Add(time.Hour)) {
					return fmt.Errorf("it is %s, with %+v", r.Phase, r.Revocation)
				}
				return nil
			})
			if held := p.awaitOutcomeOf(t, forgotten, v1alpha1.OutcomeRemoteOutcomeUnknown); held.Status.Cause != v1alpha1.ReasonHubRestored {
				t.Errorf("the forgotten service has the cause %s", held.Status.Cause)
			}
			p.awaitOutcomeOf(t, doomed, v1alpha1.OutcomeDestroyed)

			c.grant(t, "reinstating")
			c.awaitPhase(t, v1alpha1.RegistrationActive)
			p.createService(t, p.newService("forgotten", "db"))
			p.awaitServiceCondition(t, "forgotten", v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonPredecessorUnresolved)
			if storage := p.awaitOutcomeOf(t, kept, v1alpha1.OutcomeActive).Spec.Reserved.Storage; storage.String() != "20Gi" {
				t.Errorf("the volume that grew after the snapshot is charged %s", &storage)
			}
			p.expand(t, kept, "30Gi")
			c.awaitCPU(t, "24", "2")
			if !c.holdsInstanceOf(t, kept) || !c.holdsInstanceOf(t, forgotten) {
				t.Error("an instance is gone")
			}
			informed("doomed", "forgotten", "kept")
			p.adopt(t, forgotten)
			c.awaitCPU(t, "24", "2")

			if members == 0 {
				restoreAcrossAGeneration(t, d, c, kept)
			}
		})
	}
}

// restoreAcrossAGeneration goes back to a registration that has since ended and begun again.
func restoreAcrossAGeneration(t *testing.T, d restoreDrill, c *cluster, kept *v1alpha1.ManagedService) {
	p, grants := c.project, c.project.admin.hub.ServiceDataPlaneGrants(c.Project)
	onHAPlan := func(name string) *v1alpha1.ManagedService {
		service := p.newService(name, c.Name)
		service.Spec.PlanRef.Name = haPlan
		p.createService(t, service)
		return p.awaitServiceCondition(t, name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}
	snapshot := d.nextSnapshot(t)
	check(t, d.RestartHub(deadline(t), "--revocation-grace=0s"))
	check(t, grants.Delete(t.Context(), "reinstating", metav1.DeleteOptions{}))
	c.awaitPhase(t, v1alpha1.RegistrationRetired)
	c.grant(t, "second-generation")
	second := onHAPlan("second")

	d.restore(t, snapshot)
	p.awaitOutcomeOf(t, second, v1alpha1.OutcomeRemoteOutcomeUnknown)
	p.awaitOutcomeOf(t, kept, v1alpha1.OutcomeRemoteOutcomeUnknown)
	onHAPlan("third")
	if generation := c.awaitPhase(t, v1alpha1.RegistrationActive).Status.Registration.Generation; generation != 3 {
		t.Errorf("the plane is at generation %d, want one past the forgotten 2", generation)
	}
	if !c.holdsInstanceOf(t, kept) || !c.holdsInstanceOf(t, second) {
		t.Error("an instance is gone")
	}

	awaitMetrics(t, d.Hubs()[0], samples{"grants_to_confirm": 1, `dispositions_unresolved{outcome="RemoteOutcomeUnknown"}`: 3})
	if listed := d.kubectl().run(t, "get", "servicedataplanegrants", "-A", "-l", v1alpha1.LabelConfirmAfterRestore, "-o=name"); !strings.HasSuffix(listed, "/reinstating\n") {
		t.Errorf("the grants to confirm are %q", listed)
	}
	p.kubectl(sandbox.Admin).run(t, "label", "servicedataplanegrant/reinstating", v1alpha1.LabelConfirmAfterRestore+"-")
	awaitMetrics(t, d.Hubs()[0], samples{"grants_to_confirm": 0})
}
