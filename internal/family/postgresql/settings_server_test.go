package postgresql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// server is a real PostgreSQL, which listens only on a socket in its own folder.
type server struct {
	programs postgres.Programs
	data     string
	conn     *pgx.Conn
}

// newServer makes the folder of one.
func newServer(t *testing.T) *server {
	programs, err := postgres.Source{Major: postgres.ShippedMajor, Progress: t.Output()}.Find(t.Context())
	check(t, err)
	// The folders of t.TempDir are closed to another user, and too long for a socket.
	data, err := os.MkdirTemp("", "postgres") //nolint:usetesting // see above
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(data)) })
	s := &server{programs: programs, data: data}
	if user := programs.User; user != nil {
		check(t, os.Chown(data, int(user.Uid), -1))
	}
	if output, err := s.command(t.Context(), "initdb", "--no-sync", "--username=postgres", "--locale=C", "--encoding=UTF8").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return s
}

func (s *server) start(t *testing.T) {
	process := s.command(t.Context(), "postgres", "--listen_addresses=", "--unix_socket_directories="+s.data, "--fsync=off")
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGQUIT) }
	check(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // The end of the test stops it.
	config, err := pgx.ParseConfig("user=postgres sslmode=disable")
	check(t, err)
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.data, ".s.PGSQL.5432"))
	}
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		s.conn, err = pgx.ConnectConfig(ctx, config)
		return err == nil, nil
	}) != nil {
		t.Fatal(err)
	}
}

func (s *server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.programs.Path(program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.data, []string{"PGDATA=" + s.data}, &syscall.SysProcAttr{Credential: s.programs.User}
	return cmd
}

// takes reports whether the server takes a value for its configuration file.
func (s *server) takes(t *testing.T, name, value string) bool {
	_, err := s.conn.Exec(t.Context(), fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, strings.ReplaceAll(value, "'", "''")))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "22023" {
		return false
	}
	check(t, err)
	return true
}

// generatedValues are the edges of a setting's range, and random numbers and words in right and wrong spellings.
func generatedValues(random *rand.Rand, kind settingType) []string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	values := strings.Split(",on,OFF,o,of,t,tru,yes,N,2,try,auto,Force_Generic_Plan,ddl,ALL,none,on ,1 2,1_000,1,0,-1,-2,08,1e400,1e-400,nan,.,0x,'", ",")
	if d, ok := kind.(decimal); ok {
		kind = integer(d)
	}
	if i, ok := kind.(integer); ok {
		for _, edge := range []float64{i.least, i.most} {
			for _, step := range []float64{-1, -0.5, 0, 0.5, 1} {
				values = append(values, strconv.FormatFloat(edge+step, 'f', -1, 64), i.unit.show(edge+step))
			}
		}
	}
	for range 100 {
		digits := strconv.Itoa(random.IntN(1 << (1 + random.IntN(33))))
		values = append(values, pick("", "", "", " ")+pick("", "", "", "", "-", "+")+pick("", "", "", "", "", "0", "0x", ".")+digits+pick("", "", "", "", ".", ".5", "e2", "E-1")+
			pick("", "", " ")+pick("", "", "", "", "", "", "B", "kB", "MB", "GB", "TB", "KB", "mb", "M", "Mi", "us", "ms", "s", "min", "h", "d", "m", "S", "sec"))
	}
	return values
}

func TestTheRulesForSettingsAgreeWithARealServer(t *testing.T) {
	s, random := newServer(t), rand.New(rand.NewPCG(1, 2))

	t.Run("shared memory is never underestimated, nor doubled", func(t *testing.T) {
		for range 25 {
			values, args := map[string]string{}, []string{"-C", "shared_memory_size"}
			for _, name := range append(slices.Sorted(maps.Keys(defaults)), "shared_buffers") {
				bits := 13
				if name == "shared_buffers" {
					bits = 23
				}
				values[name] = strconv.Itoa(16 + random.IntN(1<<random.IntN(bits)))
				args = append(args, "--"+name+"="+values[name])
			}
			output, err := s.command(t.Context(), "postgres", args...).Output()
			check(t, err)
			actual, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
			if estimate := sharedMemory(values) / megabyte; err != nil || estimate < actual || estimate > 2*actual+24 {
				t.Errorf("%v: estimated %.0fMB, and the server takes %.0fMB: %v", values, estimate, actual, err)
			}
		}
	})

	s.start(t)
	t.Run("a value is taken by both or by neither", func(t *testing.T) {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			if name == "timezone" {
				continue
			}
			for _, value := range generatedValues(random, settings[name]) {
				// The server also limits the sum of its processes.
				ours := settings[name].accepts(value) && backends(map[string]string{name: value}) <= maxBackends
				if theirs := s.takes(t, name, value); ours != theirs {
					t.Errorf("%s = %q: the rule says %t, and the server %t", name, value, ours, theirs)
				}
			}
		}
	})

	// The images have fewer zones than this server, so the end-to-end test checks the list against one of them.
	t.Run("time zones", func(t *testing.T) {
		for _, zone := range append(strings.Fields(zoneNames), "europe/paris", "UTC+3", "+02:00", "-3.5", "5", "EST5EDT", "Asia/Beijing", "Europe", "Berlin", "", "../UTC") {
			if ours, theirs := settings["timezone"].accepts(zone), s.takes(t, "timezone", zone); ours != theirs {
				t.Errorf("%q: the rule says %t, and the server %t", zone, ours, theirs)
			}
		}
	})

	t.Run("the class marks the settings that restart", func(t *testing.T) {
		for name, marked := range offeredSettings(t) {
			var restarts bool
			check(t, s.conn.QueryRow(t.Context(), "SELECT context = 'postmaster' FROM pg_settings WHERE lower(name) = $1", name).Scan(&restarts))
			if marked != restarts {
				t.Errorf("%s: x-restarts is %t", name, marked)
			}
		}
	})
}
