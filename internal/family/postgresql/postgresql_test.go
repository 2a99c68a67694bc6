package postgresql

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		Parameters: json.RawMessage(parameters),
		Backup:     &protocol.Backup{Endpoint: "https://s3.example.com", Bucket: "backups", ArchiveName: "orders-uid", RetentionDays: 7},
	}
}

func render(t *testing.T, i protocol.Instruction) *cluster {
	c, err := renderCluster(i)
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
      compression: gzip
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
postgresql:
  parameters:
    huge_pages: "false"
    max_connections: "200"
    work_mem: 8MB
resources:
  limits:
    cpu: 500m
    memory: 1Gi
  requests:
    cpu: 500m
    memory: 1Gi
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

func TestEngineHealthIsJudgedByEffectsAndNotByThePhaseAlone(t *testing.T) {
	type reasons struct{ Ready, Connectivity, Backup protocol.Reason }
	phase := func(phase string) func(*cluster) { return func(c *cluster) { c.Status.Phase = phase } }
	for name, c := range map[string]struct {
		edit func(*cluster)
		want reasons
	}{
		"healthy":          {func(*cluster) {}, reasons{}},
		"new":              {func(c *cluster) { c.Status = clusterStatus{} }, reasons{protocol.ReasonProvisioning, protocol.ReasonNoPrimary, protocol.ReasonArchivingPending}},
		"a full disk":      {phase("Not enough disk space"), reasons{Ready: protocol.ReasonDiskFull}},
		"a failover":       {phase("Failing over"), reasons{Ready: protocol.ReasonFailingOver}},
		"stuck":            {phase("Waiting for user action"), reasons{Ready: protocol.ReasonEngineStuck}},
		"an unknown phase": {phase("Something new"), reasons{Ready: protocol.ReasonEngineNotReady}},
		"a replica down":   {func(c *cluster) { c.Status.ReadyInstances = 1 }, reasons{Ready: protocol.ReasonEngineNotReady}},
		"the old image":    {func(c *cluster) { c.Spec.ImageName = "postgresql:17.7" }, reasons{Ready: protocol.ReasonUpdating}},
		"no store":         {func(c *cluster) { c.Spec.Backup = nil }, reasons{Backup: protocol.ReasonBackupDisabled}},
		"archiving fails":  {func(c *cluster) { c.Status.Conditions[0].Status = metav1.ConditionFalse }, reasons{Backup: protocol.ReasonArchivingFailing}},
		"a backup failed":  {func(c *cluster) { c.Status.Conditions[1].Reason = "LastBackupFailed" }, reasons{Backup: protocol.ReasonBackupFailing}},
		"hibernated": {func(c *cluster) {
			c.Annotations, c.Status.ReadyInstances = map[string]string{"cnpg.io/hibernation": "on"}, 0
		}, reasons{Ready: protocol.ReasonHibernated, Connectivity: protocol.ReasonNoPrimary}},
	} {
		observed := render(t, revision(""))
		observed.Status = clusterStatus{
			Phase: phaseHealthy, ReadyInstances: 2, CurrentPrimary: "orders-2", Image: observed.Spec.ImageName,
			Conditions: []condition{
				{Type: "ContinuousArchiving", Status: metav1.ConditionTrue},
				{Type: "LastBackupSucceeded", Status: metav1.ConditionFalse, Reason: "BackupStarted"},
			},
		}
		c.edit(observed)
		engine, _ := assess(observed, protocol.Passed())
		if diff := cmp.Diff(c.want, reasons{engine.Ready.Reason, engine.Connectivity.Reason, engine.Backup.Reason}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if name != "new" && (engine.Version != "17.6" || engine.Primary != 2) {
			t.Errorf("%s: version %q, primary %d", name, engine.Version, engine.Primary)
		}
	}
}
