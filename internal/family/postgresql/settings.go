package postgresql

import (
	"math"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/family/parameters"
)

// settingsPath is where a service's parameters hold its settings.
const settingsPath = "postgresql.parameters"

const (
	maxInt      = math.MaxInt32
	maxBackends = 1<<18 - 1
)

// settings has PostgreSQL 17's type, unit and range of each setting that the shipped class offers.
// A setting that only another class offers is passed on unchecked.
var settings = map[string]settingType{
	// Memory.
	"shared_buffers":       integer{blocks, 16, maxInt / 2},
	"effective_cache_size": integer{blocks, 1, maxInt},
	"work_mem":             integer{kilobytes, 64, maxInt},
	"maintenance_work_mem": integer{kilobytes, 64, maxInt},
	"temp_buffers":         integer{blocks, 100, maxInt / 2},
	"temp_file_limit":      integer{kilobytes, -1, maxInt},
	"huge_pages":           enum{values: []string{"off", "on", "try"}, aliases: []string{"true", "false", "yes", "no", "1", "0"}},

	// Connections and processes.
	"max_connections":           integer{plain, 1, maxBackends},
	"max_worker_processes":      integer{plain, 0, maxBackends},
	"max_wal_senders":           integer{plain, 0, maxBackends},
	"max_replication_slots":     integer{plain, 0, maxBackends},
	"max_prepared_transactions": integer{plain, 0, maxBackends},
	"max_locks_per_transaction": integer{plain, 10, maxInt},

	// Sessions and the archive.
	"timezone":                            timeZone{},
	"statement_timeout":                   integer{milliseconds, 0, maxInt},
	"lock_timeout":                        integer{milliseconds, 0, maxInt},
	"deadlock_timeout":                    integer{milliseconds, 1, maxInt},
	"idle_in_transaction_session_timeout": integer{milliseconds, 0, maxInt},
	"archive_timeout":                     integer{seconds, 0, maxInt / 2},

	// The planner.
	"random_page_cost":                 decimal{plain, 0, math.MaxFloat64},
	"seq_page_cost":                    decimal{plain, 0, math.MaxFloat64},
	"effective_io_concurrency":         integer{plain, 0, 1000},
	"default_statistics_target":        integer{plain, 1, 10000},
	"from_collapse_limit":              integer{plain, 1, maxInt},
	"join_collapse_limit":              integer{plain, 1, maxInt},
	"max_parallel_workers":             integer{plain, 0, 1024},
	"max_parallel_workers_per_gather":  integer{plain, 0, 1024},
	"max_parallel_maintenance_workers": integer{plain, 0, 1024},
	"jit":                              boolean{},
	"plan_cache_mode":                  enum{values: []string{"auto", "force_generic_plan", "force_custom_plan"}},

	// Autovacuum.
	"autovacuum_max_workers":                integer{plain, 1, maxBackends},
	"autovacuum_work_mem":                   integer{kilobytes, -1, maxInt},
	"autovacuum_naptime":                    integer{seconds, 1, maxInt / 1000},
	"autovacuum_vacuum_threshold":           integer{plain, 0, maxInt},
	"autovacuum_vacuum_insert_threshold":    integer{plain, -1, maxInt},
	"autovacuum_analyze_threshold":          integer{plain, 0, maxInt},
	"autovacuum_vacuum_scale_factor":        decimal{plain, 0, 100},
	"autovacuum_vacuum_insert_scale_factor": decimal{plain, 0, 100},
	"autovacuum_analyze_scale_factor":       decimal{plain, 0, 100},
	"autovacuum_vacuum_cost_delay":          decimal{milliseconds, -1, 100},
	"autovacuum_vacuum_cost_limit":          integer{plain, -1, 10000},

	// Logging.
	"log_min_duration_statement":  integer{milliseconds, -1, maxInt},
	"log_autovacuum_min_duration": integer{milliseconds, -1, maxInt},
	"log_temp_files":              integer{kilobytes, -1, maxInt},
	"log_statement":               enum{values: []string{"none", "ddl", "mod", "all"}},
	"log_checkpoints":             boolean{},
	"log_connections":             boolean{},
	"log_disconnections":          boolean{},
	"log_lock_waits":              boolean{},
	"track_io_timing":             boolean{},
}

// readAtStart are the settings that PostgreSQL reads only when it starts.
var readAtStart = []string{
	"autovacuum_max_workers", "huge_pages", "max_connections", "max_locks_per_transaction", "max_prepared_transactions",
	"max_replication_slots", "max_wal_senders", "max_worker_processes", "shared_buffers",
}

// restartingChanges counts a change to a setting that only another class offers, because that may restart too.
func restartingChanges(running, asked parameters.Values) (paths []string) {
	for _, path := range asked.Differences(running) {
		name, isSetting := strings.CutPrefix(path, settingsPath+".")
		if isSetting && (settings[name] == nil || slices.Contains(readAtStart, name)) {
			paths = append(paths, path)
		}
	}
	return paths
}

// defaults are the values under CloudNativePG of the settings that other rules depend on.
var defaults = map[string]int64{
	"max_connections":           100,
	"max_worker_processes":      32,
	"max_wal_senders":           10,
	"max_replication_slots":     32,
	"max_prepared_transactions": 0,
	"max_locks_per_transaction": 64,
	"autovacuum_max_workers":    3,
}

// numberOf returns an integer setting in its own unit. It returns the default for one that is not set, or not valid.
func numberOf(values map[string]string, name string) int64 {
	if kind, ok := settings[name].(integer); ok {
		if number, valid := kind.parse(values[name]); valid {
			return number
		}
	}
	return defaults[name]
}
