package postgres

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// Config is how a server should run.
type Config struct {
	// Settings are the service's own.
	Settings map[string]string
	// Archive is nil to discard the WAL. ArchiveRefused makes archiving fail.
	Archive        *Archive
	ArchiveRefused bool
	// SynchronousStandbys is the value of synchronous_standby_names.
	SynchronousStandbys string
	// Primary is nil except for a standby. One that is Cut does not stream from it.
	Primary *Server
	Cut     bool
}

const access = `host all,replication ` + superuser + ` 127.0.0.1/32 scram-sha-256
hostssl all all 127.0.0.1/32 scram-sha-256
`

// defaults are CloudNativePG's, where they differ from PostgreSQL's in a way that a service can notice.
var defaults = map[string]string{
	"archive_timeout": "5min", "max_worker_processes": "32", "max_replication_slots": "32", "wal_level": "logical", "wal_keep_size": "512MB",
}

func (s *Server) settingsFor(c Config) map[string]string {
	settings := maps.Clone(defaults)
	maps.Copy(settings, c.Settings)
	maps.Copy(settings, map[string]string{
		"listen_addresses": network.Loopback, "port": s.Port.String(), "unix_socket_directories": "", "cluster_name": s.name,
		"ssl": "on", "ssl_cert_file": "../" + certificateFile, "ssl_key_file": "../" + keyFile,
		// A killed server would leave the other kinds of memory behind, outside the sandbox's folder.
		"dynamic_shared_memory_type":  "mmap",
		"wal_retrieve_retry_interval": "200ms",
		"synchronous_standby_names":   c.SynchronousStandbys,
		"archive_mode":                "on",
		"archive_command":             "true",
	})
	// Barman needs no WAL sender, but pg_basebackup does.
	if settings["max_wal_senders"] == "0" {
		settings["max_wal_senders"] = "1"
	}
	switch {
	case c.ArchiveRefused:
		settings["archive_command"] = "false"
	case c.Archive != nil:
		settings["archive_command"] = s.archiveCommand(c.Archive)
	}
	if c.Primary != nil && !c.Cut {
		settings["primary_conninfo"] = c.Primary.connection()
	}
	return settings
}

func (s *Server) archiveCommand(to *Archive) string {
	return fmt.Sprintf("cp %%p %[1]s/%%f.part && mv %[1]s/%%f.part %[1]s/%%f", s.fromData(to.wal()))
}

// fromData returns a path for the server's shell commands, which run in its data folder. It needs no quoting.
func (s *Server) fromData(name string) string {
	path, _ := filepath.Rel(s.data(), name) // Both are relative to the host's folder.
	return path
}

var (
	settingName = regexp.MustCompile(`^[A-Za-z0-9_.]+$`)
	escapes     = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`)
)

func (s *Server) configure(data string, settings map[string]string) error {
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !settingName.MatchString(name) {
			return fmt.Errorf("%q is not the name of a setting", name)
		}
		fmt.Fprintf(&file, "%s = '%s'\n", name, escapes.Replace(settings[name]))
	}
	if err := s.host.write(filepath.Join(data, "pg_hba.conf"), []byte(access)); err != nil {
		return err
	}
	return s.host.write(filepath.Join(data, "postgresql.conf"), []byte(file.String()))
}
