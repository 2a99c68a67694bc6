package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/servicehub/servicehub/internal/hub/management"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The shared sandbox serves CAPI v1beta2 and KamajiControlPlane v1alpha2.
const olderClusterAPI = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
  - {name: v1beta1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kamajicontrolplanes.controlplane.cluster.x-k8s.io}
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: KamajiControlPlane, plural: kamajicontrolplanes}
  versions:
  - {name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func readManagement(t *testing.T, e *env) *management.Client {
	t.Helper()
	factory := informers.NewSharedInformerFactory(e.kube, 0)
	m, err := management.New(e.OperatorConfig(), factory)
	check(t, err)
	factory.Start(t.Context().Done())
	go m.Run(t.Context())
	return m
}

func TestBindingReadsOlderCRDsWhenTheyComeAndIsUnreadableWithoutThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "older.yaml"), []byte(olderClusterAPI), 0o600))
	e := privateEnv(t, func(o *sandbox.Options) { o.CRDDir, o.WithoutClusterAPI = dir, true })
	p, m := e.newProject(t), readManagement(t, e)
	boundIs := func(binding v1alpha1.ClusterBinding, want observed.Presence) {
		t.Helper()
		eventually(t, "the bound cluster is "+want.String(), func() error {
			read, err := m.ReadBound(t.Context(), p.name, binding)
			if cached := m.Bound(p.name, binding); !m.HasSynced() || cached != want || read != want || (err != nil) != (want == observed.Unreadable) {
				return fmt.Errorf("it is %s in the cache and %s when read (%w)", cached, read, err)
			}
			return nil
		})
	}
	stranger := v1alpha1.ClusterBinding{Cluster: v1alpha1.Incarnation{Name: "db", UID: "1"}, ControlPlane: v1alpha1.Incarnation{Name: "db-cp", UID: "2"}}
	boundIs(stranger, observed.Unreadable)

	check(t, e.InstallClusterAPI(deadline(t)))
	r := suspendedPlane(t, p, "db")
	binding := *r.enters(t, "", v1alpha1.ReasonCredentialUnusable).Status.Registration.Binding
	boundIs(binding, observed.Present)
	boundIs(stranger, observed.Absent)
	stranger.ControlPlane = binding.ControlPlane
	boundIs(stranger, observed.Present)
	e.kubectl().run(t, "get", "-n", p.name, "clusters.v1beta1.cluster.x-k8s.io/db", "kamajicontrolplanes.v1alpha1.controlplane.cluster.x-k8s.io/db-cp")

	e.kubectl().run(t, "delete", "crd", "tenantcontrolplanes.kamaji.clastix.io")
	boundIs(stranger, observed.Unreadable)
}

func TestBindingNeedsEveryLinkOfTheOwnerChain(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	noOwner := kube.Fields{"metadata": kube.Fields{"ownerReferences": nil}}
	for name, c := range map[string]struct {
		kind   kube.Kind
		suffix string
		patch  kube.Fields
		want   kubedc.Break
	}{
		"repointed": {crds.CAPICluster, "", kube.Fields{"spec": kube.Fields{"controlPlaneRef": kube.Fields{"name": "other"}}}, kubedc.BreakNoKamajiControlPlane},
		"kubeadm":   {crds.CAPICluster, "", kube.Fields{"spec": kube.Fields{"controlPlaneRef": kube.Fields{"kind": "KubeadmControlPlane"}}}, kubedc.BreakNotKamaji},
		"disowned":  {crds.KamajiControlPlane, "-cp", noOwner, kubedc.BreakKamajiForeign},
		"orphaned":  {crds.TenantControlPlane, "-cp", noOwner, kubedc.BreakTenantForeign},
	} {
		t.Run(name, func(t *testing.T) {
			r := followRegistration(t, p.hollowCluster(t, name))
			check(t, r.env.objects.Merge(t.Context(), c.kind.New(r.Project, name+c.suffix, nil), c.patch))
			r.grant(t, name)
			r.optIn(t)
			plane := r.enters(t, "Bootstrapping", v1alpha1.ReasonBindingUnverifiable)
			message := meta.FindStatusCondition(plane.Status.Conditions, v1alpha1.ConditionConnectorHealthy).Message
			if plane.Status.Registration.Binding != nil || r.selected(t) || !strings.Contains(message, string(c.want)) {
				t.Errorf("bound to %+v, selected is %t, and the plane says %q", plane.Status.Registration.Binding, r.selected(t), message)
			}

			r.deleteGrant(t, name)
			r.enters(t, "RetiringHeld Retired", v1alpha1.ReasonGrantDeleted)
		})
	}
}

func TestProfileMustBeOpenToTheProjectAndItsEditsReachThePlane(t *testing.T) {
	t.Parallel()
	r := followRegistration(t, sharedEnv(t).newProject(t).hollowCluster(t, "db"))
	name, profiles := uniqueName(t), r.env.hub.ProviderProfiles()
	relabel := func(provider string) {
		r.project.kubectl(sandbox.Admin).run(t, "label", "--overwrite", "clusters.cluster.x-k8s.io", r.Name, kubedc.LabelProvider+"="+provider)
	}
	budgetIs := func(size string) {
		t.Helper()
		r.awaitPlane(t, "has a budget of "+size, func(plane *v1alpha1.ServiceDataPlane) error {
			if budgets := plane.Spec.StorageBudgets; len(budgets) != 1 || budgets[0].Size.String() != size || plane.Spec.ProviderProfileRef.Name != name {
				return fmt.Errorf("its spec is %+v", plane.Spec)
			}
			return nil
		})
	}
	_, err := profiles.Create(t.Context(), &v1alpha1.ProviderProfile{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ProviderProfileSpec{
			ProjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": name}},
			StorageClasses:  []v1alpha1.ProviderStorageClass{{Name: "fast", PlaneStorageBudget: new(resource.MustParse("10Gi"))}, {Name: "slow"}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, profiles.Delete(deadline(t), name, metav1.DeleteOptions{})) })

	relabel(name)
	r.grant(t, "first")
	r.optIn(t)
	if plane := r.enters(t, "Bootstrapping", v1alpha1.ReasonProviderProfileMissing); len(plane.Spec.StorageBudgets) > 0 || r.selected(t) {
		t.Errorf("selected is %t without a profile, and the budgets are %v", r.selected(t), plane.Spec.StorageBudgets)
	}
	r.env.kubectl().run(t, "label", "namespace", r.Project, "tier="+name)
	r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	budgetIs("10Gi")

	relabel("sandbox")
	r.env.kubectl().run(t, "patch", "providerprofile", name, "--type", "json", "-p", `[{"op":"replace","path":"/spec/storageClasses/0/planeStorageBudget","value":"20Gi"}]`)
	budgetIs("20Gi")
}

func TestBundleIsHeldWhileARegistrationHasItsFamily(t *testing.T) {
	t.Parallel()
	r := followRegistration(t, sharedEnv(t).newProject(t).hollowCluster(t, "db"))
	extra, bundles := uniqueName(t), r.env.hub.ServiceFamilyBundles()
	grant := r.newGrant("first")
	grant.Spec.Families = []string{extra, "only-granted"}
	_, err := r.project.admin.hub.ServiceDataPlaneGrants(r.Project).Create(t.Context(), grant, metav1.CreateOptions{})
	check(t, err)
	r.annotate(t, kube.Fields{v1alpha1.AnnotationDataPlane: v1alpha1.Enabled, v1alpha1.AnnotationFamilies: family + "," + extra})
	r.enters(t, "Bootstrapping", "NoCommonFamily")

	_, err = bundles.Create(t.Context(), &v1alpha1.ServiceFamilyBundle{
		ObjectMeta: metav1.ObjectMeta{Name: extra}, Spec: v1alpha1.ServiceFamilyBundleSpec{MinRunnerVersion: "0.1.0"},
	}, metav1.CreateOptions{})
	check(t, err)
	plane := r.enters(t, "Suspended", v1alpha1.ReasonCredentialUnusable)
	if labels := r.capiCluster(t).GetLabels(); fmt.Sprint(plane.Spec.Families) != "["+extra+"]" || labels[v1alpha1.FamilyLabelPrefix+extra] == "" || r.selected(t) {
		t.Errorf("the families are %v and the labels %v", plane.Spec.Families, labels)
	}

	r.env.kubectl().run(t, "wait", "servicefamilybundle/"+extra, "--for=jsonpath={.metadata.finalizers[0]}="+v1alpha1.FinalizerRegistration)
	r.env.kubectl().fails(t, "timed out", "delete", "servicefamilybundle", extra, "--timeout=2s")
	r.deleteGrant(t, "first")
	r.enters(t, "RetiringHeld Retired", v1alpha1.ReasonGrantDeleted)
	eventually(t, "the bundle is gone", func() error {
		if _, err := bundles.Get(t.Context(), extra, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there: %w", err)
		}
		return nil
	})
}

func TestBucketIsReadOnlyFromABoundClaimWithAValidName(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	m := readManagement(t, p.env)
	bucketIs := func(claim string, want observed.Presence, wantErr error) {
		t.Helper()
		eventually(t, "the bucket is "+want.String(), func() error {
			bucket, got, err := m.ReadBucket(t.Context(), p.name, claim)
			if got != want || !errors.Is(err, wantErr) || (bucket.SecretAccessKey != "") != (want == observed.Present) {
				return fmt.Errorf("%q is %s (%w)", bucket.Name, got, err)
			}
			return nil
		})
	}
	bucketIs("db-backups", observed.Present, nil)
	bucketIs("other", observed.Absent, nil)
	p.kubectl(sandbox.Admin).run(t, "patch", "configmap", "db-backups", "-p", `{"data":{"BUCKET_NAME":"mine/../theirs"}}`)
	bucketIs("db-backups", observed.Unreadable, kubedc.ErrInvalidBucketName)
	p.env.kubectl().run(t, "delete", "configmap", "db-backups", "-n", p.name)
	bucketIs("db-backups", observed.Absent, nil)
}
