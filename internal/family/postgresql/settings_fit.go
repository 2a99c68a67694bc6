package postgresql

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// This file fits the settings to a service's memory, volumes and instances.

const (
	megabyte = 1 << 20
	// minConnections leaves a few for clients beside those of the operator and of backups.
	minConnections = 10
	// minStatementTimeout is in milliseconds. It also binds the operator, which loses sight of an instance whose queries time out.
	minStatementTimeout = 100
	// maxProblems keeps a message short.
	maxProblems = 5
)

// memorySettings follow PostgreSQL's advice for a server of its own.
func memorySettings(memory resource.Quantity) map[string]string {
	return map[string]string{"shared_buffers": megabytes(memory.Value() / 4), "effective_cache_size": megabytes(memory.Value() / 4 * 3)}
}

// walSettings keep the WAL from filling a small volume by itself. By default it takes up to 1.5GB.
func walSettings(storage resource.Quantity) map[string]string {
	if storage.Value() >= 8<<30 {
		return map[string]string{}
	}
	// The operator wants max_wal_size above min_wal_size, which is 80MB.
	return map[string]string{"max_wal_size": megabytes(max(storage.Value()/8, 96*megabyte)), "wal_keep_size": megabytes(storage.Value() / 16)}
}

func megabytes(bytes int64) string { return strconv.FormatInt(max(bytes/megabyte, 1), 10) + "MB" }

// forOperator spells shared_buffers with a unit. The operator reads a bare number as megabytes, where PostgreSQL reads blocks.
func forOperator(values map[string]string) map[string]string {
	if count := numberOf(values, "shared_buffers"); count > 0 {
		values["shared_buffers"] = blocks.show(float64(count))
	}
	return values
}

// checkSettings refuses the settings that PostgreSQL would not start with, or that the service could not work with.
func checkSettings(all parameters.Values, config v1alpha1.EffectiveConfiguration) error {
	values := all.Scalars(settingsPath)
	var problems []string
	refuse := func(name, format string, args ...any) {
		problems = append(problems, fmt.Sprintf("spec.parameters.%s.%s is %.64q, and must be %s", settingsPath, name, values[name], fmt.Sprintf(format, args...)))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if kind := settings[name]; kind != nil && !kind.accepts(values[name]) {
			refuse(name, "%s", kind.form())
		}
	}
	checkProcesses(values, config, refuse)
	checkMemory(values, config.Size.Memory, refuse)
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems[:min(len(problems), maxProblems)], "; "))
}

type refuser func(name, format string, args ...any)

func checkProcesses(values map[string]string, config v1alpha1.EffectiveConfiguration, refuse refuser) {
	if slices.Contains([]string{"on", "true", "yes", "1"}, strings.ToLower(values["huge_pages"])) {
		refuse("huge_pages", "off or try: the instances have no huge pages")
	}
	if numberOf(values, "max_connections") < minConnections {
		refuse("max_connections", "at least %d: the operator and the backups need some", minConnections)
	}
	if within(numberOf(values, "statement_timeout"), 1, minStatementTimeout-1) {
		refuse("statement_timeout", "0 or at least %dms: a bare number is in ms, and the operator's own queries have the same limit", minStatementTimeout)
	}
	// Each standby has a sender and a slot. While one is being copied, it has two of each.
	if instances := int64(config.Size.Instances); instances > 1 {
		for _, name := range []string{"max_replication_slots", "max_wal_senders"} {
			if _, set := values[name]; set && numberOf(values, name) <= instances {
				refuse(name, "at least %d for %d instances", instances+1, instances)
			}
		}
	}
	if major, _ := strconv.Atoi(config.EngineVersion); major < 17 && within(numberOf(values, "maintenance_work_mem"), 1, 1023) {
		refuse("maintenance_work_mem", "at least 1MB before PostgreSQL 17")
	}
}

func within(value, least, most int64) bool { return least <= value && value <= most }

func checkMemory(values map[string]string, memory resource.Quantity, refuse refuser) {
	for _, name := range []string{"autovacuum_work_mem", "maintenance_work_mem", "temp_buffers", "work_mem"} {
		if bytesOf(values, name) > float64(memory.Value()) {
			refuse(name, "at most the instances' memory of %s", memory.String())
		}
	}
	// The rest is for the sessions, the instance manager and the backups.
	limit := float64(memory.Value()) * 3 / 4
	sized := memorySettings(memory)
	maps.Copy(sized, values)
	needed := sharedMemory(sized)
	if needed <= limit && backends(values) <= maxBackends {
		return
	}
	// The message names the setting that saves most when it is left out.
	var culprit string
	least := needed
	for _, name := range slices.Sorted(maps.Keys(values)) {
		without := memorySettings(memory)
		maps.Copy(without, values)
		without[name] = memorySettings(memory)[name]
		if rest := sharedMemory(without); rest < least {
			culprit, least = name, rest
		}
	}
	if culprit != "" {
		refuse(culprit, "lower: PostgreSQL would take about %.0fMB of shared memory, and may take %.0fMB, three quarters of the instances' memory of %s",
			needed/megabyte, limit/megabyte, memory.String())
	}
}

func bytesOf(values map[string]string, name string) float64 {
	kind, _ := settings[name].(integer)
	return float64(numberOf(values, name)) * kind.unit.size
}

func backends(values map[string]string) int64 {
	return 1 + numberOf(values, "max_connections") + numberOf(values, "autovacuum_max_workers") +
		numberOf(values, "max_worker_processes") + numberOf(values, "max_wal_senders")
}

// sharedMemory estimates, in bytes, what PostgreSQL allocates as it starts. A test compares it with the server's own figure.
func sharedMemory(values map[string]string) float64 {
	const fixed, perHolder, perLock, perSlot = 24 * megabyte, 32 << 10, 400, 512
	holders := float64(backends(values) + numberOf(values, "max_prepared_transactions"))
	return fixed + 1.03*bytesOf(values, "shared_buffers") + holders*(perHolder+perLock*float64(numberOf(values, "max_locks_per_transaction"))) +
		perSlot*float64(numberOf(values, "max_replication_slots"))
}
