//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The manifests in this file are valid in both releases.

const (
	devPlan, haPlan = "postgresql-tenant-dev", "postgresql-tenant-ha"
	clusterName     = "db"
)

// project is a Project with one registered cluster.
type project struct {
	*installation
	name    string
	cluster *sandbox.Cluster
}

func (i *installation) addProject(name string) *project {
	p := &project{installation: i, name: name}
	i.check(i.AddProject(i.t.Context(), name))
	var err error
	p.cluster, err = i.AddCluster(i.t.Context(), name, clusterName)
	i.check(err)
	p.kubectl("annotate", "kdccluster", clusterName, v1alpha1.AnnotationDataPlane+"=enabled", v1alpha1.AnnotationFamilies+"=postgresql")
	p.grant()
	i.projects = append(i.projects, p)
	return p
}

func (p *project) plane() string { return v1alpha1.DataPlaneName(p.cluster.UID) }

func (p *project) kubectl(args ...string) string {
	p.t.Helper()
	output, err := p.tryKubectl("", append([]string{"--namespace=" + p.name}, args...)...)
	p.check(err)
	return output
}

// create acts as the Project's admin. metadata and spec are the insides of YAML maps.
func (p *project) create(kind, metadata, spec string) {
	p.t.Helper()
	manifest := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", v1alpha1.SchemeGroupVersion, kind, metadata, spec)
	_, err := p.tryKubectl(manifest, "--context="+sandbox.Admin.Context(p.name), "create", "--filename=-")
	p.check(err)
}

func (p *project) await(kind, name, want, jsonPath string) {
	p.t.Helper()
	p.eventually(fmt.Sprintf("%s %s/%s is %s", kind, p.name, name, want), func() error {
		got, err := p.tryKubectl("", "get", kind, name, "--namespace="+p.name, "--output=jsonpath="+jsonPath+`{"\n"}{.status.message}{.status.conditions[?(@.status=="False")].message}`)
		if value, why, _ := strings.Cut(got, "\n"); err == nil && value != want {
			err = fmt.Errorf("it is %q: %s", value, why)
		}
		return err
	})
}

func (p *project) awaitPhase(service string, phase v1alpha1.ServicePhase) {
	p.t.Helper()
	p.await("managedservice", service, string(phase), "{.status.phase}")
}

func (p *project) awaitRegistration(phase v1alpha1.RegistrationPhase) {
	p.t.Helper()
	p.await("dataplane", p.plane(), string(phase), "{.status.phase}")
}

// disposition is for a name that only one service has had.
func (p *project) disposition(service string) string {
	return p.kubectl("get", "dispositions", "--field-selector=spec.service.name="+service, "--output=jsonpath={.items[0].metadata.name}")
}

func (p *project) awaitOutcome(service string, outcome v1alpha1.Outcome) {
	p.t.Helper()
	p.await("disposition", p.disposition(service), string(outcome), "{.status.outcome}")
}

func (p *project) grant() {
	p.create("ServiceDataPlaneGrant", "generateName: grant-",
		fmt.Sprintf("kdcCluster: {name: %s, uid: %s}, families: [postgresql], disclosure: %s", clusterName, p.cluster.UID, v1alpha1.DisclosureProjectCredentials))
	p.awaitRegistration(v1alpha1.RegistrationActive)
}

func (p *project) withdraw() { p.kubectl("delete", "servicedataplanegrants", "--all") }

func (p *project) addService(name, plan string, policy v1alpha1.DeletionPolicy) {
	p.addAnnotatedService(name, plan, policy, v1alpha1.AnnotationConfirmDelete+": "+name)
}

func (p *project) addAnnotatedService(name, plan string, policy v1alpha1.DeletionPolicy, annotation string) {
	p.t.Helper()
	p.create("ManagedService", fmt.Sprintf("name: %s, annotations: {%s}", name, annotation), fmt.Sprintf(
		"classRef: {name: postgresql}, planRef: {name: %s}, deletionPolicy: %s, compute: {cpu: 500m}, "+
			"placement: {mode: TenantCluster, clusterRef: {name: %s}}, connectivity: {classRef: {name: tenant-native}}", plan, policy, clusterName))
}

// addSeededService returns once the service has a binding and a row.
func (p *project) addSeededService(name, plan string, policy v1alpha1.DeletionPolicy) {
	p.t.Helper()
	p.addService(name, plan, policy)
	p.awaitPhase(name, v1alpha1.ServiceReady)
	p.bind(name)
	p.sql(name, "CREATE TABLE IF NOT EXISTS rows (n integer PRIMARY KEY); INSERT INTO rows VALUES (0) ON CONFLICT DO NOTHING")
}

// bind names the binding after its service, and replaces any earlier one.
func (p *project) bind(service string) {
	p.kubectl("delete", "servicebinding", service, "--ignore-not-found")
	p.create("ServiceBinding", "name: "+service, p.refer(service)+", role: owner, consumer: {namespace: default}")
	p.await("servicebinding", service, "True", `{.status.conditions[?(@.type=="Ready")].status}`)
}

// refer also works for a service that is gone.
func (p *project) refer(service string) string {
	uid := p.kubectl("get", "managedservice", service, "--ignore-not-found", "--output=jsonpath={.metadata.uid}")
	if uid == "" {
		uid = p.kubectl("get", "disposition", p.disposition(service), "--output=jsonpath={.spec.service.uid}")
	}
	return fmt.Sprintf("serviceRef: {name: %s}, serviceUID: %s", service, uid)
}

func (p *project) addOperation(name, service, kind, rest string) {
	p.t.Helper()
	p.create("ServiceOperation", "name: "+name, fmt.Sprintf("%s, idempotencyKey: %s, type: %s, %s", p.refer(service), name, kind, rest))
}

// operate returns the name of the operation once it has succeeded.
func (p *project) operate(service, kind, rest string) string {
	p.t.Helper()
	name := service + "-" + rand.String(5)
	p.addOperation(name, service, kind, rest)
	p.await("serviceoperation", name, string(v1alpha1.OperationSucceeded), "{.status.phase}")
	return name
}

// restore takes the source's newest backup.
func (p *project) restore(source, target, plan string) {
	p.t.Helper()
	newest := p.kubectl("get", "servicebackups", "--field-selector=spec.serviceRef.name="+source, "--sort-by=.status.backup.startedAt", "--output=jsonpath="+
		`backupRef: {"{"}name: {.items[-1].metadata.name}, uid: {.items[-1].metadata.uid}{"}"}`)
	p.operate(source, "RestoreToNew", fmt.Sprintf("restore: {%s, target: {name: %s, planRef: {name: %s}}}", newest, target, plan))
	p.awaitPhase(target, v1alpha1.ServiceReady)
	p.bind(target)
}

func (p *project) adopt(service, plan string) {
	p.t.Helper()
	p.addAnnotatedService(service, plan, v1alpha1.DeletionRetain, v1alpha1.AnnotationAdopt+": "+p.disposition(service))
	p.awaitPhase(service, v1alpha1.ServiceReady)
	p.bind(service)
}

// serveOnce takes a new service through its life.
func (p *project) serveOnce(name string) {
	p.t.Helper()
	p.addSeededService(name, haPlan, v1alpha1.DeletionSnapshotAndDelete)
	p.operate(name, "Backup", "")
	p.operate(name, "RotateCredentials", "parameters: {role: owner}")
	p.expectSeedRow(name)
	p.kubectl("delete", "managedservice", name)
	p.awaitOutcome(name, v1alpha1.OutcomeDestroyed)
}

// sql logs in with the binding's Secret.
func (p *project) sql(service, statements string) (result string) {
	p.t.Helper()
	p.eventually(service+" answers", func() error {
		psql, err := sandbox.PSQL(p.t.Context(), p.Dir(), p.name, service, "--no-psqlrc", "--tuples-only", "--command="+statements)
		if err != nil {
			return err
		}
		output, err := psql.CombinedOutput()
		if result = strings.TrimSpace(string(output)); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	return result
}

func (p *project) expectSeedRow(service string) {
	p.t.Helper()
	if count := p.sql(service, "SELECT count(*) FROM rows WHERE n = 0"); count != "1" {
		p.t.Errorf("%s has lost its row", service)
	}
}
