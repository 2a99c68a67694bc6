package postgresql

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/protocol"
)

func revision(parameters string) protocol.Instruction {
	return protocol.Instruction{
		Instance: protocol.Instance{UID: "uid", Name: "orders", Namespace: "svc-orders", Family: "postgresql"},
		Image:    "registry.example.com:5000/postgresql:17.6-system-trixie",
		Size: protocol.Size{
			Instances: 2, CPU: resource.MustParse("500m"), Memory: resource.MustParse("1Gi"),
			Storage: resource.MustParse("10Gi"), StorageClass: "fast",
		},
		Replication: protocol.Replication{SynchronousStandbys: 1},
		Parameters:  json.RawMessage(parameters),
		Backup:      &protocol.Backup{Endpoint: "https://s3.example.com", Bucket: "backups", ArchiveName: "orders-uid", RetentionDays: 7},
	}
}

func render(t *testing.T, i protocol.Instruction) *cluster {
	c, err := renderCluster(i, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expectYAML[T any](t *testing.T, value T, want string) {
	t.Helper()
	got, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestARevisionBecomesACluster(t *testing.T) {
	c := render(t, revision(`{"database":"shop","postgresql":{"parameters":{"work_mem":"8MB","max_connections":200,"huge_pages":false}}}`))
	expectYAML(t, c.Spec, `affinity:
  podAntiAffinityType: required
backup:
  barmanObjectStore:
    data:
      additionalCommandArgs:
      - --dbname=postgresql:///postgres?user=postgres&options=-c%20statement_timeout%3D0%20-c%20lock_timeout%3D0%20-c%20idle_in_transaction_session_timeout%3D0%20-c%20idle_session_timeout%3D0
      compression: gzip
      immediateCheckpoint: true
    destinationPath: s3://backups
    endpointURL: https://s3.example.com
    s3Credentials:
      accessKeyId:
        key: AWS_ACCESS_KEY_ID
        name: kube-dc-backup-keys
      secretAccessKey:
        key: AWS_SECRET_ACCESS_KEY
        name: kube-dc-backup-keys
    serverName: orders-uid
    wal:
      compression: gzip
  retentionPolicy: 7d
bootstrap:
  initdb:
    database: shop
    owner: app
    secret:
      name: orders-app
enablePDB: true
env:
- name: AWS_REQUEST_CHECKSUM_CALCULATION
  value: when_required
- name: AWS_RESPONSE_CHECKSUM_VALIDATION
  value: when_required
imageName: registry.example.com:5000/postgresql:17.6-system-trixie
inheritedMetadata:
  labels:
    services.kube-dc.com/family: postgresql
    services.kube-dc.com/instance-uid: uid
    services.kube-dc.com/managed-by: kube-dc-service-runner
instances: 2
managed:
  roles:
  - ensure: present
    login: true
    name: app
    passwordSecret:
      name: orders-app
  - ensure: present
    inRoles:
    - pg_read_all_data
    login: true
    name: readonly
    passwordSecret:
      name: orders-readonly
monitoring:
  customQueriesSecret:
  - key: queries.yaml
    name: kube-dc-queries
  metricsQueriesTTL: 0s
postgresql:
  parameters:
    effective_cache_size: 768MB
    huge_pages: "false"
    max_connections: "200"
    shared_buffers: 256MB
    track_commit_timestamp: "on"
    work_mem: 8MB
  synchronous:
    dataDurability: preferred
    failoverQuorum: true
    method: any
    number: 1
primaryUpdateMethod: switchover
resources:
  limits:
    cpu: "1"
    memory: 1Gi
  requests:
    cpu: 500m
    memory: 1Gi
smartShutdownTimeout: 5
storage:
  size: 10Gi
  storageClass: fast
`)
}

func TestTheReadonlyRoleIsOptionalAndNeverTheOwner(t *testing.T) {
	if roles := render(t, revision(`{"readonlyRole":false}`)).Spec.Managed.Roles; len(roles) != 1 {
		t.Errorf("got %v, want the owner alone", roles)
	}
	if name := render(t, revision(`{"owner":"readonly"}`)).Spec.Managed.Roles[1].Name; name == "readonly" {
		t.Error("the owner was made the read-only role")
	}
}

func TestASourcesReadonlyPasswordDoesNotOpenItsRestore(t *testing.T) {
	restored := restoring(time.Time{})
	restored.Parameters = json.RawMessage(`{"readonlyRole":false}`)
	c := render(t, restored)
	if diff := cmp.Diff([]role{{Name: "readonly", Ensure: "present", Login: false}}, c.Spec.Managed.Roles[1:]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[protocol.Role]string{roleOwner: "app"}, rolesOf(c, restored.Instance)); diff != "" {
		t.Errorf("roles that get a password (-want +got):\n%s", diff)
	}
}

func TestOnlyANewClusterGetsSettingsFromItsMemoryAndMayBurst(t *testing.T) {
	// One of release 0.1.0 would restart for them.
	old := render(t, revision(""))
	old.Annotations = nil
	for existing, want := range map[*cluster]string{nil: "256MB 1", render(t, revision("")): "256MB 1", old: " 500m"} {
		c, err := renderCluster(revision(""), existing)
		if got := c.Spec.PostgreSQL.Parameters["shared_buffers"] + " " + c.Spec.Resources.Limits.Cpu().String(); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestABareSharedBuffersCountsBlocks(t *testing.T) {
	if got := render(t, revision(`{"postgresql":{"parameters":{"shared_buffers":16384}}}`)).Spec.PostgreSQL.Parameters["shared_buffers"]; got != "128MB" {
		t.Errorf("got %q, which the operator does not read as 128MB", got)
	}
}

func TestTheBudgetIsDroppedOnlyForOneInstanceWhoseVolumeMoves(t *testing.T) {
	for _, c := range []struct {
		instances   int32
		moves, want bool
	}{{1, true, false}, {1, false, true}, {2, true, true}} {
		i := revision("")
		i.Size.Instances, i.VolumesMove = c.instances, c.moves
		if got := *render(t, i).Spec.EnablePDB; got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
