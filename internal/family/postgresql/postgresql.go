// Package postgresql is the PostgreSQL family: its descriptor, and the runner's adapter for CloudNativePG.
package postgresql

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/family"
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
	// reloadLabel makes the operator notice a change to a Secret.
	reloadLabel = "cnpg.io/reload"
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
		Record:  recordParameters,
		Restore: restoreParameters,
	},
	Advice: family.Advice{
		EngineResource: clusters.GroupResource().String(),
		BackupResource: backups.GroupResource().String(),
		PodSelector:    clusterLabel,
		Problems: map[protocol.Reason]string{
			protocol.ReasonArchivingFailing:    "Archiving fails, and the write-ahead log will fill the volumes. Check the bucket and its keys.",
			protocol.ReasonRestoreFailing:      "The restore keeps failing. A targetTime must come before the last archived transaction.",
			protocol.ReasonUpgrading:           "A MajorUpgrade runs pg_upgrade, and the service is down until that ends.",
			protocol.ReasonBackupPluginMissing: "The Barman Cloud plugin is not installed.",
			protocol.ReasonPrimaryUnreachable:  "The primary does not answer. Its worker may be down, or a network policy may keep the runner from its port 9187.",
			protocol.ReasonConnectionsRefused:  "PostgreSQL refuses new connections. It may be restarting, or have reached max_connections.",
		},
		ReplaceStandby:   "kubectl -n {namespace} annotate pod {member} " + unrecoverableAnnotation + "=true",
		OperatorNeeds:    "It must be CloudNativePG 1.28 or later, and watch every namespace.",
		BackupsWork:      "A base backup has completed, and the write-ahead log since then is archived.",
		StoreUnreachable: "Check its egress; the write-ahead log fills the volumes until it can.",
		CopyOut:          "pg_dump for PostgreSQL",
	},
	CheckPlan:         checkPlan,
	CheckImage:        checkImage,
	CheckParameters:   checkSettings,
	RestartingChanges: restartingChanges,
}

func init() {
	descriptor.NewAdapter = newAdapter
	family.Register(descriptor)
}

func checkPlan(plan *v1alpha1.ManagedServicePlan) field.ErrorList {
	const key = v1alpha1.AnnotationPostgreSQLMonitoring
	if plan.Annotations[key] == "none" {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("metadata", "annotations").Key(key), plan.Annotations[key],
		`must be "none": tenant clusters have no Prometheus Operator`)}
}
