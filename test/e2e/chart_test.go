//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const apiService = "apiservice/v1alpha1." + group

var (
	chart   = []string{"servicehub", "../../artifacts/chart", "--values=testdata/values.yaml"}
	hub     = operator.in(hubNamespace)
	release = helm.with("upgrade", "--install", "--wait", "--timeout=10m").with(chart...)
)

func awaitAPI(t *testing.T) {
	operator.await(t, apiService, condition("Available", "status"), "True")
	eventually(t, func() error {
		_, err := operator.try(t, "api-resources")
		return err
	})
}

func createHubNamespace(t *testing.T) {
	operator.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+hubNamespace+", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
}

func installChart(t *testing.T) {
	createHubNamespace(t)
	release.run(t)
	awaitAPI(t)
	expect(t, "ready hub replicas", hub.get(t, "deployment/servicehub", "{.status.readyReplicas}"), "2")
	expect(t, "ready etcd members", hub.get(t, "statefulset/servicehub-etcd", "{.status.readyReplicas}"), "3")
	expect(t, "the APIService's authority",
		operator.get(t, apiService, "{.spec.insecureSkipTLSVerify}{.spec.caBundle}"), hub.get(t, "secret/servicehub-ca", `{.data.tls\.crt}`))
}

func certificates(t *testing.T) string {
	return hub.get(t, "secrets", `{range .items[?(@.type=="kubernetes.io/tls")]}{.metadata.name}={.data.tls\.crt} {end}`)
}

// chartScenario is what an operator does to the hub while a service runs.
type chartScenario struct {
	orders *database
	// signingKey is the UID of the hub's Secret before the uninstall.
	signingKey string
}

func (s *chartScenario) steps() []step {
	return []step{
		{"an upgrade under an open watch fails no write and hides none", s.upgradeChart},
		{"the chart refuses another number of etcd members", s.keepMemberCount},
		{"deleted certificates are renewed and a restarted member rejoins", s.renewCertificates},
		{"snapshots are taken by default, and the hub exports their age", s.expectSnapshots},
		{"a member whose claim is deleted is replaced", s.loseClaim},
		{"a member whose data is gone when its container restarts is replaced", s.loseData},
		{"a namespace deletion that waited for the hub ends unaided", s.surviveOutage},
		{"two renders without a cluster are equal, and applying them changes no certificate", s.applyRenders},
		{"uninstalling keeps the volumes, the keys and the databases", s.uninstallChart},
		{"installing again finds the services", s.reinstallChart},
		{"a full removal leaves no API and no namespace", s.purge},
		{"the chart runs in another namespace on an external etcd of one member, with a claim for its snapshots", s.installElsewhere},
		{"the chart restores three members from a snapshot on another node, with encryption and auditing on", s.restoreChart},
	}
}

func (s *chartScenario) upgradeChart(t *testing.T) {
	s.orders = newDatabase(t, "orders", devPlan)
	s.orders.query(t, "INSERT INTO orders VALUES (1)")
	certificatesBefore := certificates(t)
	podsBefore := strings.Fields(hub.run(t, "get", "pods", "--selector=app.kubernetes.io/component=hub", "--output=name"))
	availableSince := operator.get(t, apiService, condition("Available", "lastTransitionTime"))

	echo := openWatch(t, s.orders.name)
	upgraded := make(chan error, 1)
	go func() {
		_, err := release.try(t, "--set=registrar.revocationGrace=20s")
		if err == nil {
			_, err = hub.with("wait", "--for=delete", "--timeout", patience.String()).try(t, podsBefore...)
		}
		upgraded <- err
	}()
	writes := 0
	for done := false; !done; writes++ {
		select {
		case err := <-upgraded:
			check(t, err)
			done = true
		case <-time.After(200 * time.Millisecond):
		}
		echo(strconv.Itoa(writes))
	}
	t.Logf("%d writes were made and watched while both replicas were replaced", writes)

	expect(t, "the APIService is Available since", operator.get(t, apiService, condition("Available", "lastTransitionTime")), availableSince)
	if certificates(t) != certificatesBefore {
		t.Error("the upgrade changed a certificate")
	}
	admin.await(t, s.orders.service(), condition("Ready", "status"), "True")
}

// openWatch follows a service with an informer, as a controller or a console
// would. echo writes a value, with no retry, and waits to see it.
func openWatch(t *testing.T, name string) (echo func(value string)) {
	const annotation = "example.com/write"
	client, kind := newClient(t), kube.Kind{Group: group, Version: "v1alpha1", Kind: "ManagedService"}
	services := client.In(kind, project)
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return services.List(ctx, options)
		},
		WatchFuncWithContext: services.Watch,
	}, &kube.Object{}, 0)
	go informer.RunWithContext(t.Context())

	echo = func(value string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		check(t, client.Annotate(ctx, kind.New(project, name, nil), annotation, value))
		check(t, kube.Until(ctx, func() error {
			seen, _, err := informer.GetStore().GetByKey(project + "/" + name)
			if service, ok := seen.(*kube.Object); !ok || service.GetAnnotations()[annotation] != value {
				return errors.Join(err, fmt.Errorf("the watch has not shown write %s", value))
			}
			return nil
		}))
	}
	echo("before the upgrade")
	return echo
}

func (*chartScenario) keepMemberCount(t *testing.T) {
	_, err := release.try(t, "--set=etcd.members=1")
	expectRefusal(t, err, "belong to a cluster of 3")
}

func (s *chartScenario) renewCertificates(t *testing.T) {
	const certificate = `{.data.tls\.crt}`
	before := hub.get(t, "secret/servicehub-etcd-member", certificate)
	hub.run(t, "delete", "secret", "servicehub-tls", "servicehub-etcd-member", "servicehub-etcd-client")
	release.run(t)
	if hub.get(t, "secret/servicehub-etcd-member", certificate) == before {
		t.Fatal("the certificate was not renewed")
	}
	// This member has the new certificate at once, and its peers may still have the old.
	hub.run(t, "delete", "pod", "servicehub-etcd-0")
	hub.await(t, "pod/servicehub-etcd-0", condition("Ready", "status"), "True")
	admin.await(t, s.orders.service(), "{.metadata.uid}", s.orders.uid)
}

func (s *chartScenario) surviveOutage(t *testing.T) {
	const bystander = "namespace/bystander"
	operator.run(t, "create", "namespace", "bystander")
	release.run(t, "--set=hub.replicas=0")
	operator.await(t, apiService, condition("Available", "status"), "False")
	operator.run(t, "delete", bystander, "--wait=false")
	operator.await(t, bystander, condition("NamespaceDeletionDiscoveryFailure", "status"), "True")
	s.orders.expectRows(t, "1")

	// Helm itself must work while the API is down.
	release.run(t)
	operator.run(t, "wait", "--for=delete", bystander, "--timeout", patience.String())
	awaitAPI(t)
}

// applyRenders does what Argo CD does, which runs the chart's hooks at each sync.
func (s *chartScenario) applyRenders(t *testing.T) {
	const issuer = "--selector=app.kubernetes.io/component=issuer"
	before, availableSince := certificates(t), operator.get(t, apiService, condition("Available", "lastTransitionTime"))
	render := helm.with("template").with(chart...)
	first, second := render.run(t), render.run(t)
	if first != second {
		t.Error("the renders differ")
	}
	for _, manifests := range []string{first, second} {
		operator.reading(manifests).run(t, "apply", "--server-side", "--force-conflicts", "--filename=-")
		hub.run(t, "wait", "--for=condition=Complete", "jobs", issuer, "--timeout", patience.String())
		hub.run(t, "delete", "jobs", issuer)
	}
	if certificates(t) != before {
		t.Error("a certificate changed")
	}
	expect(t, "the APIService is Available since", operator.get(t, apiService, condition("Available", "lastTransitionTime")), availableSince)

	authority := operator.get(t, apiService, "{.spec.caBundle}")
	operator.patch(t, apiService, `{"spec": {"caBundle": null}}`)
	operator.await(t, apiService, "{.spec.caBundle}", authority)
	admin.await(t, s.orders.service(), "{.metadata.uid}", s.orders.uid)
}

func uninstall(t *testing.T) {
	helm.run(t, "uninstall", "servicehub", "--wait", "--timeout", patience.String())
	if operator.exists(t, apiService) {
		t.Fatal("the APIService is still there")
	}
	operator.run(t, "api-resources")
	hub.await(t, "pods", "{.items[*].metadata.name}", "")
}

func (s *chartScenario) uninstallChart(t *testing.T) {
	s.signingKey = hub.get(t, "secret/"+signing.SecretName, "{.metadata.uid}")
	uninstall(t)
	expect(t, "what is kept", hub.get(t, "persistentvolumeclaims,secrets", "{.items[*].metadata.name}"),
		"data-servicehub-etcd-0 data-servicehub-etcd-1 data-servicehub-etcd-2 servicehub-snapshotter "+
			"servicehub-ca servicehub-etcd-ca servicehub-etcd-client servicehub-etcd-member "+signing.SecretName+" servicehub-snapshotter servicehub-tls")
	s.orders.expectRows(t, "1")
}

func (s *chartScenario) reinstallChart(t *testing.T) {
	release.run(t)
	awaitAPI(t)
	expect(t, "the signing key", hub.get(t, "secret/"+signing.SecretName, "{.metadata.uid}"), s.signingKey)
	expect(t, "the service", admin.get(t, s.orders.service(), "{.metadata.uid}"), s.orders.uid)
	// The runner still takes this hub's signature.
	awaitActive(t, "1")
	s.orders.bind(t, "readonly").expectRows(t, "1")
}

func (*chartScenario) purge(t *testing.T) {
	for profile := range strings.FieldsSeq(operator.get(t, "clusterprofiles", "{.items[*].metadata.name}")) {
		deleteProfile(t, profile)
	}
	uninstall(t)
	operator.run(t, "delete", "namespace", hubNamespace)
	expect(t, "what is left of the release", operator.run(t, "get", "--all-namespaces",
		`--output=jsonpath={.items[?(@.metadata.annotations.meta\.helm\.sh/release-name=="servicehub")].metadata.name}`,
		"clusterroles,clusterrolebindings,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"), "")
}

// installElsewhere takes the chart's one-member etcd, applied by hand, as an external one.
func (*chartScenario) installElsewhere(t *testing.T) {
	const namespace = "elsewhere"
	there := operator.in(namespace)
	operator.run(t, "create", "namespace", namespace)
	there.apply(t, helm.in(namespace).with("template").with(chart...).run(t,
		"--set=etcd.members=1", "--show-only=templates/etcd.yaml", "--show-only=templates/issuer.yaml"))
	there.await(t, "statefulset/servicehub-etcd", "{.status.readyReplicas}", "1")
	there.apply(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	release.in(namespace).run(t, "--set=snapshots.claimName=own", "--set=etcd.external.tlsSecret=servicehub-etcd-client",
		"--set=etcd.external.servers={https://servicehub-etcd-0.servicehub-etcd."+namespace+".svc:2379}")
	awaitAPI(t)
	operator.run(t, "create", "--filename=../../artifacts/catalog/connectivityclass.yaml")
	there.awaitAny(t, "secret/"+signing.SecretName, "{.metadata.uid}")
	awaitSnapshot(t, namespace, time.Time{})
	expect(t, "the claims", there.get(t, "persistentvolumeclaims", "{.items[*].metadata.name}"), "data-servicehub-etcd-0 own")
	helm.in(namespace).run(t, "uninstall", "servicehub", "--wait")
}
