package postgresql

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	barmanPlugin = "barman-cloud.cloudnative-pg.io"
	// These name the plugin's ObjectStores. The second also names the external cluster.
	archiveStore = "archive"
	sourceStore  = "restore-source"
)

// checksumEnv is for the several S3-compatible stores that refuse the checksums which boto3 sends by default.
var checksumEnv = []corev1.EnvVar{
	{Name: "AWS_REQUEST_CHECKSUM_CALCULATION", Value: "when_required"},
	{Name: "AWS_RESPONSE_CHECKSUM_VALIDATION", Value: "when_required"},
}

// backupSession exempts a base backup from the service's timeouts. Its session waits for a checkpoint, and then idles while
// the files are copied. It is a URI because Barman splits any other connection string at each space, even a quoted one.
var backupSession = "--dbname=postgresql:///postgres?user=postgres&options=" + strings.NewReplacer(" ", "%20", "=", "%3D").Replace(
	"-c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0 -c idle_session_timeout=0")

func renderArchiving(spec *clusterSpec, instruction protocol.Instruction) {
	// The environment is set even with backups off. Adding it later would restart the instances during their first backup.
	spec.Env = checksumEnv
	switch b := instruction.Backup; {
	case b == nil:
	case instruction.BackupPlugin:
		archiver := renderPlugin(archiveStore, *b)
		archiver.IsWALArchiver = true
		spec.Plugins = []plugin{*archiver}
	default:
		spec.Backup = &backupSettings{Store: renderStore(*b, family.BackupKeysSecret), RetentionPolicy: retention(*b)}
	}
}

// renderRecovery names the database and its owner, which the operator does not read from the backup.
func renderRecovery(spec *clusterSpec, instruction protocol.Instruction, app application) {
	restore := instruction.Restore
	r := &recovery{Database: app.Database, Owner: app.Owner, Secret: app.Secret, Source: sourceStore}
	// With an ID and no target, the operator replays the archive to its end.
	r.Target.BackupID, r.Target.Immediate = restore.BackupID, restore.TargetTime.IsZero() && !restore.ToEnd
	if !restore.TargetTime.IsZero() {
		r.Target.Time = restore.TargetTime.UTC().Format(time.RFC3339)
	}
	source := externalCluster{Name: sourceStore}
	if instruction.BackupPlugin {
		source.Plugin = renderPlugin(sourceStore, restore.Source)
	} else {
		source.Store = renderStore(restore.Source, family.RestoreKeysSecret)
	}
	spec.Bootstrap.Recovery, spec.ExternalClusters = r, []externalCluster{source}
}

func renderStore(b protocol.Backup, keys string) *objectStore {
	store := &objectStore{
		DestinationPath: "s3://" + b.Bucket,
		EndpointURL:     b.Endpoint,
		ServerName:      b.ArchiveName,
		WAL:             upload{Compression: "gzip"},
		// A spread checkpoint would hold up a new service, a final backup and a Backup operation for minutes.
		Data: upload{Compression: "gzip", ImmediateCheckpoint: true, Arguments: []string{backupSession}},
	}
	store.S3Credentials.AccessKeyID = secretKey{keys, protocol.AccessKeyIDKey}
	store.S3Credentials.SecretAccessKey = secretKey{keys, protocol.SecretAccessKeyKey}
	return store
}

func retention(b protocol.Backup) string {
	if b.RetentionDays == 0 {
		return ""
	}
	return strconv.Itoa(int(b.RetentionDays)) + "d"
}

func renderPlugin(store string, b protocol.Backup) *plugin {
	return &plugin{Name: barmanPlugin, Parameters: map[string]string{"barmanObjectName": store, "serverName": b.ArchiveName}}
}

// renderPluginStores returns nothing unless the revision uses the plugin.
func renderPluginStores(instruction protocol.Instruction) (stores []*pluginStore) {
	add := func(name string, b protocol.Backup, keys string) {
		store := &pluginStore{
			TypeMeta:   metav1.TypeMeta{APIVersion: objectStores.GroupVersion().String(), Kind: "ObjectStore"},
			ObjectMeta: objectMeta(instruction.Instance, name),
		}
		store.Spec.Configuration, store.Spec.RetentionPolicy, store.Spec.Sidecar.Env = renderStore(b, keys), retention(b), checksumEnv
		// The plugin takes the server's name from the Cluster, and refuses one here.
		store.Spec.Configuration.ServerName = ""
		stores = append(stores, store)
	}
	if instruction.BackupPlugin && instruction.Backup != nil {
		add(archiveStore, *instruction.Backup, family.BackupKeysSecret)
	}
	if instruction.BackupPlugin && instruction.Restore != nil {
		add(sourceStore, instruction.Restore.Source, family.RestoreKeysSecret)
	}
	return stores
}

func (c *cluster) usesPlugin() bool {
	return slices.ContainsFunc(c.Spec.Plugins, func(p plugin) bool { return p.Name == barmanPlugin && p.IsWALArchiver })
}

func renderBackup(kind string, instance protocol.Instance, name string) *backup {
	b := &backup{TypeMeta: typeMeta(kind), ObjectMeta: objectMeta(instance, name)}
	b.Spec.Cluster.Name, b.Spec.Method = instance.EngineName(), "barmanObjectStore"
	// A standby cannot end the WAL segment that its backup needs, so that might not be archived for minutes.
	b.Spec.Target = "primary"
	return b
}

// of gives the backup the method by which the Cluster archives.
func (b *backup) of(c *cluster) *backup {
	if c.usesPlugin() {
		b.Spec.Method, b.Spec.Plugin = "plugin", &plugin{Name: barmanPlugin}
	}
	return b
}

func renderSchedule(instance protocol.Instance, settings protocol.Backup) *backup {
	b := renderBackup("ScheduledBackup", instance, instance.EngineName())
	// The operator reads seconds first, and would run a daily schedule hourly.
	b.Spec.Schedule = "0 " + strings.Join(strings.Fields(settings.Schedule), " ")
	if !settings.BrokenAt.IsZero() {
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, brokenAtAnnotation, settings.BrokenAt.UTC().Format(time.RFC3339))
	}
	return b
}

func renderSingleBackup(instance protocol.Instance, key protocol.BackupKey) *backup {
	return renderBackup("Backup", instance, instance.BackupName(key))
}
