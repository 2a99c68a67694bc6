//go:build e2e

package e2e

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	writeInterval = 50 * time.Millisecond
	// A writer connects anew after each few rows, so that it also notices when only new connections are refused.
	rowsPerConnection = 20
	// writeTimeout is how long it waits for a connection or a commit, before it tries a new connection.
	writeTimeout = 3 * time.Second
)

// clusterDNS finds a Service as a pod would.
var clusterDNS = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, "10.244.0.1:53")
}}

// connect uses nothing but the bound Secret.
func (l login) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(string(l["uri"]))
	if err != nil {
		return nil, err
	}
	config.TLSConfig.RootCAs = x509.NewCertPool()
	config.TLSConfig.RootCAs.AppendCertsFromPEM(l["ca.crt"])
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		return clusterDNS.LookupHost(ctx, strings.TrimSuffix(host, ".cluster.local")+".cluster.local.")
	}
	config.ConnectTimeout = writeTimeout
	return pgx.ConnectConfig(ctx, config)
}

// holdConnection keeps a transaction open until the step ends, as a pool or a forgotten shell does.
func (l login) holdConnection(t *testing.T) {
	t.Helper()
	conn, err := l.connect(t.Context())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) }) // The server has closed it by then.
	_, err = conn.Exec(t.Context(), "BEGIN; SELECT 1")
	check(t, err)
}

// writer inserts orders, and remembers which of them the database has acknowledged.
type writer struct {
	login
	// noteBytes is the size of each row.
	noteBytes int
	stop      func()

	mu           sync.Mutex
	acknowledged []int64
	times        []time.Time
	failures     int
	lastFailure  error
}

// startWriter returns once rows are being written.
func (l login) startWriter(t *testing.T, noteBytes int) *writer {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	w := &writer{login: l, noteBytes: noteBytes, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(w.stop)
	running.Go(func() {
		tick := time.Tick(writeInterval)
		for range tick {
			err := w.writeSome(ctx, tick)
			if ctx.Err() != nil {
				return
			} else if err != nil {
				w.mu.Lock()
				w.failures, w.lastFailure = w.failures+1, err
				w.mu.Unlock()
			}
		}
	})
	w.awaitWrites(t)
	return w
}

func (w *writer) writeSome(ctx context.Context, tick <-chan time.Time) error {
	conn, err := w.connect(ctx)
	if err != nil {
		return err
	}
	for i := 0; i < rowsPerConnection && err == nil; i++ {
		<-tick
		err = w.writeOne(ctx, conn)
	}
	return errors.Join(err, conn.Close(ctx))
}

func (w *writer) writeOne(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	id := time.Now().UnixNano()
	if _, err := conn.Exec(ctx, "INSERT INTO orders VALUES ($1, repeat('x', $2))", id, w.noteBytes); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acknowledged, w.times = append(w.acknowledged, id), append(w.times, time.Now())
	return nil
}

// lastWrite also returns the last failure.
func (w *writer) lastWrite() (last time.Time, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.times) > 0 {
		last = w.times[len(w.times)-1]
	}
	return last, w.lastFailure
}

// awaitWrites waits for a row that is acknowledged from now on.
func (w *writer) awaitWrites(t *testing.T) {
	t.Helper()
	since := time.Now()
	eventually(t, func() error {
		if last, failure := w.lastWrite(); last.Before(since) {
			return fmt.Errorf("no row is acknowledged: %w", failure)
		}
		return nil
	})
}

// awaitSilence waits until no row has been acknowledged for a while.
func (w *writer) awaitSilence(t *testing.T, silence time.Duration) {
	t.Helper()
	eventually(t, func() error {
		if last, _ := w.lastWrite(); time.Since(last) < silence {
			return errors.New("rows are still acknowledged")
		}
		return nil
	})
}

// gap is the time between two acknowledged rows.
type gap struct{ from, to time.Time }

func (g gap) length() time.Duration { return g.to.Sub(g.from) }

// finish waits for writes to work, checks that every acknowledged row is there, and returns the longest gap.
func (w *writer) finish(t *testing.T) (longest gap) {
	t.Helper()
	w.awaitWrites(t)
	w.stop()
	var stored []int64
	eventually(t, func() error {
		conn, err := w.connect(t.Context())
		if err != nil {
			return err
		}
		return errors.Join(conn.QueryRow(t.Context(), "SELECT array_agg(id ORDER BY id) FROM orders").Scan(&stored), conn.Close(t.Context()))
	})
	lost := 0
	for i, id := range w.acknowledged {
		if _, found := slices.BinarySearch(stored, id); !found {
			lost++
		}
		if g := (gap{w.times[max(i-1, 0)], w.times[i]}); g.length() > longest.length() {
			longest = g
		}
	}
	if lost > 0 {
		t.Fatalf("%d of %d acknowledged rows are lost", lost, len(w.acknowledged))
	}
	return longest
}
