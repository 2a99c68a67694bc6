package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	certificateFile = "server.crt"
	keyFile         = "server.key"
	standbySignal   = "standby.signal"
	stopGrace       = 10 * time.Second
)

var errClosed = errors.New("the server's folder is closed")

// Server is one PostgreSQL instance, with a folder and a port of its own.
type Server struct {
	Port network.Port

	host           *Host
	name, dir, log string

	// mu serialises all that changes the folder or the process, and guards what follows.
	mu sync.Mutex
	// process is nil while the server is stopped, and settings are what it runs with.
	process  *process.Process
	settings map[string]string
	closed   bool
}

// NewServer returns a stopped server with this certificate. Its folder may have data already.
func (h *Host) NewServer(name, dir, log string, certificate pki.Pair) (s *Server, err error) {
	s = &Server{host: h, name: name, dir: dir, log: log}
	if err := h.makeDir(dir); err != nil {
		return nil, err
	}
	if err := errors.Join(h.write(filepath.Join(dir, certificateFile), certificate.Cert), h.write(filepath.Join(dir, keyFile), certificate.Key)); err != nil {
		return nil, err
	}
	s.Port, err = network.ClaimPort(filepath.Join(h.dir.Name(), dir, "port"))
	return s, err
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

// HasData reports whether Initialize or Restore has succeeded.
func (s *Server) HasData() bool { return s.host.exists(s.data()) }

// fill lets a step make a data folder, which takes the place of the server's only once it is whole.
func (s *Server) fill(step func(draft string) error) error {
	if s.closed {
		return errClosed
	}
	draft := s.data() + ".new"
	if err := s.host.Remove(draft); err != nil {
		return err
	}
	if err := step(draft); err != nil {
		return err
	}
	return errors.Join(s.host.Remove(s.data()), s.host.root.Rename(draft, s.data()))
}

// Initialize makes an empty database cluster.
func (s *Server) Initialize(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fill(func(draft string) error {
		password := filepath.Join(s.dir, "password")
		if err := s.host.write(password, []byte(s.host.record.Password)); err != nil {
			return err
		}
		// Small WAL segments keep the archives small.
		_, err := s.host.program(s.host.Programs.Path("initdb"), "--pgdata="+s.host.path(draft), "--username="+superuser, "--pwfile="+s.host.path(password),
			"--auth=scram-sha-256", "--locale=C", "--encoding=UTF8", "--wal-segsize=1", "--no-sync").Output(ctx)
		return errors.Join(err, s.host.Remove(password))
	})
}

// Run returns once the server takes connections under this configuration. It restarts the server only if a changed setting needs that.
// A standby that is given no primary is promoted.
func (s *Server) Run(ctx context.Context, c Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.run(ctx, c); err != nil || c.Primary != nil || !s.host.exists(filepath.Join(s.data(), standbySignal)) {
		return err
	}
	promoted, err := ask[bool](ctx, s, "SELECT pg_promote()")
	if err == nil && !promoted {
		return errors.New("the standby was not promoted in time")
	}
	return err
}

func (s *Server) run(ctx context.Context, c Config) error {
	if s.closed {
		return errClosed
	}
	if c.Archive != nil {
		if err := s.host.makeDir(c.Archive.wal()); err != nil {
			return err
		}
	}
	settings := s.settingsFor(c)
	if s.process != nil {
		if done, err := s.reload(ctx, settings); done || err != nil {
			return err
		}
		s.stop()
	}
	// A standby is copied anew at each start, so it needs no old WAL, and starts whatever limits the primary had before.
	if c.Primary != nil {
		if err := s.fill(func(draft string) error {
			return errors.Join(c.Primary.copyTo(ctx, draft, "--wal-method=stream"), s.host.write(filepath.Join(draft, standbySignal), nil))
		}); err != nil {
			return err
		}
	}
	return s.start(ctx, s.data(), settings, s.Ping)
}

// reload reports whether that was enough for the server to take on the settings.
func (s *Server) reload(ctx context.Context, settings map[string]string) (done bool, err error) {
	var changed []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(settings)), slices.Collect(maps.Keys(s.settings))) {
		if settings[name] != s.settings[name] {
			changed = append(changed, strings.ToLower(name))
		}
	}
	if len(changed) == 0 {
		return true, nil
	}
	const query = "SELECT EXISTS (SELECT FROM pg_settings WHERE lower(name) = ANY($1) AND (context = 'postmaster' OR name = 'primary_conninfo'))"
	if restart, err := ask[bool](ctx, s, query, changed); restart || err != nil {
		return false, err
	}
	if err := s.configure(s.data(), settings); err != nil {
		return false, err
	}
	if _, err := ask[bool](ctx, s, "SELECT pg_reload_conf()"); err != nil {
		return false, err
	}
	s.settings = settings
	return true, nil
}

// start runs the server as a child, and not through pg_ctl, so that it dies with the sandbox.
func (s *Server) start(ctx context.Context, data string, settings map[string]string, ready func(context.Context) error) error {
	// The lock file of a killed server can name a process that nobody has reaped, and would keep this one from starting.
	if err := errors.Join(s.configure(data, settings), s.host.Remove(filepath.Join(data, "postmaster.pid"))); err != nil {
		return err
	}
	spec := s.host.program(s.host.Programs.Path("postgres"), "-D", s.host.path(data))
	// SIGINT ends the sessions, where SIGTERM would wait for them.
	spec.Log, spec.Grace, spec.StopSignal = s.log, stopGrace, syscall.SIGINT
	s.process, s.settings = process.New(spec), settings
	err := s.process.Start()
	if err == nil {
		err = s.process.Await(ctx, ready)
	}
	if err != nil {
		s.stop()
	}
	return err
}

func (s *Server) copyTo(ctx context.Context, dir, walMethod string, more ...string) error {
	args := []string{"--dbname=" + s.connection(), "--pgdata=" + s.host.path(dir), walMethod, "--checkpoint=fast", "--no-sync", "--no-manifest"}
	_, err := s.host.program(s.host.Programs.Path("pg_basebackup"), append(args, more...)...).Output(ctx)
	return err
}

// connection is for the superuser. The programs have its password in their environment.
func (s *Server) connection() string {
	return fmt.Sprintf("host=%s port=%s user=%s dbname=postgres sslmode=disable options='%s'", network.Loopback, s.Port, superuser, unlimited)
}

// Running reports whether the server has started, and has not been stopped.
func (s *Server) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process != nil
}

// Stop ends the server until the next Run.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
}

func (s *Server) stop() {
	if s.process != nil {
		s.process.Stop()
		s.process = nil
	}
}

// Close ends the server for good. Its folder stays.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.closed = true
	s.Port.Release()
}
