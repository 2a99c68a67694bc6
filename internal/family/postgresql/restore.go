package postgresql

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// replayLimits are the settings that PostgreSQL needs at least as high as they were when the WAL was written. It pauses a recovery otherwise.
var replayLimits = []string{"max_connections", "max_locks_per_transaction", "max_prepared_transactions", "max_wal_senders", "max_worker_processes"}

func recordParameters(values parameters.Values, recovery *v1alpha1.BackupRecovery) {
	recovery.Database, recovery.Owner = values.Text("database", defaultName), values.Text("owner", defaultName)
	current := values.Scalars(settingsPath)
	for _, name := range replayLimits {
		// A setting that has never been above its default needs no record.
		if value := numberOf(current, name); value > numberOf(recovery.Settings, name) {
			if recovery.Settings == nil {
				recovery.Settings = map[string]string{}
			}
			recovery.Settings[name] = strconv.FormatInt(value, 10)
		}
	}
}

// restoreParameters gives the target the backup's database and owner, which the operator does not read from
// the backup. It reads the replay limits from there, but not those that were raised afterwards.
func restoreParameters(asked parameters.Values, backup v1alpha1.BackupRecovery, toTime bool) (target *runtime.RawExtension, conflict string) {
	if asked.Text("database", backup.Database) != backup.Database || asked.Text("owner", backup.Owner) != backup.Owner {
		return nil, fmt.Sprintf("The backup holds the database %s of owner %s. Leave both out of the target's parameters.", backup.Database, backup.Owner)
	}
	inherited, own := map[string]string{"database": backup.Database, "owner": backup.Owner}, asked.Scalars(settingsPath)
	for _, name := range replayLimits {
		needed, recorded := backup.Settings[name]
		switch _, set := own[name]; {
		case !toTime || !recorded:
		case !set:
			inherited[settingsPath+"."+name] = needed
		case numberOf(own, name) < numberOf(backup.Settings, name):
			return nil, fmt.Sprintf("The source has run with %s at %s, and a restore to a time needs at least that. Leave it out of the target's parameters.", name, needed)
		}
	}
	return asked.With(inherited), ""
}
