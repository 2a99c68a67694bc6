// Package postgresql is the PostgreSQL family: its descriptor, and the runner's adapter for CloudNativePG.
package postgresql

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	roleOwner    protocol.Role = v1alpha1.RoleOwner
	roleReadonly protocol.Role = v1alpha1.RoleReadonly

	port = 5432
	// defaultName is the name of a database, and of its owner, that the parameters leave out.
	defaultName = "app"
	// clusterLabel is on each pod, volume claim and job of a Cluster.
	clusterLabel = "cnpg.io/cluster"
)

var (
	readWrite = family.Endpoint{Name: v1alpha1.EndpointReadWrite, ServiceSuffix: "-rw", Port: port}
	readOnly  = family.Endpoint{Name: v1alpha1.EndpointReadOnly, ServiceSuffix: "-ro", Port: port, StandbysOnly: true}
)

var descriptor = family.Descriptor{
	Name:              v1alpha1.FamilyPostgreSQL,
	OperatorNamespace: "cnpg-system",
	VersionParts:      2,
	Roles: []family.Role{
		{Name: roleOwner, SecretSuffix: "-app"},
		{Name: roleReadonly, SecretSuffix: "-readonly", OptOut: "readonlyRole"},
	},
	Endpoints: []family.Endpoint{readWrite, readOnly},
	Backups: family.Backups{
		Format:  "barman-cloud",
		ID:      regexp.MustCompile(`^[0-9]{8}T[0-9]{6}$`),
		Record:  recordDatabase,
		Restore: restoreDatabase,
	},
	Advice: family.Advice{
		EngineResource: clusters.GroupResource().String(),
		BackupResource: backups.GroupResource().String(),
		PodSelector:    clusterLabel,
		Problems: map[protocol.Reason]string{
			protocol.ReasonArchivingFailing:    "Archiving fails, and the write-ahead log will fill the volumes. Check the bucket and its keys.",
			protocol.ReasonRestoreFailing:      "The restore keeps failing. A targetTime must come before the last archived transaction.",
			protocol.ReasonBackupPluginMissing: "The Barman Cloud plugin is not installed.",
		},
		BackupsWork:      "The write-ahead log is being archived.",
		StoreUnreachable: "Check its egress; the write-ahead log fills the volumes until it can.",
		CopyOut:          "pg_dump for PostgreSQL",
	},
	CheckPlan: checkPlan,
}

func init() {
	descriptor.NewAdapter = newAdapter
	family.Register(descriptor)
}

func recordDatabase(values parameters.Values, recovery *v1alpha1.BackupRecovery) {
	recovery.Database, recovery.Owner = values.Text("database", defaultName), values.Text("owner", defaultName)
}

// restoreDatabase gives the target the backup's database and owner, which the operator does not read from the backup.
func restoreDatabase(asked parameters.Values, backup v1alpha1.BackupRecovery) (target *runtime.RawExtension, conflict string) {
	if asked.Text("database", backup.Database) != backup.Database || asked.Text("owner", backup.Owner) != backup.Owner {
		return nil, fmt.Sprintf("The backup holds the database %s of owner %s. Leave both out of the target's parameters.", backup.Database, backup.Owner)
	}
	return asked.With(map[string]string{"database": backup.Database, "owner": backup.Owner}), ""
}

func checkPlan(plan *v1alpha1.ManagedServicePlan) field.ErrorList {
	const key = v1alpha1.AnnotationPostgreSQLMonitoring
	if plan.Annotations[key] == "none" {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("metadata", "annotations").Key(key), plan.Annotations[key],
		`must be "none": tenant clusters have no Prometheus Operator`)}
}
