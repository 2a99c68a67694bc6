package postgresql

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A Cluster's status says nothing of replication or disk use, and shows a dead worker only after most of a minute.
// So the adapter asks each instance itself, through a query of its own on the instance's metrics endpoint.

const (
	querySecret = "kube-dc-queries"
	queryKey    = "queries.yaml"

	// dialTimeout leaves time for a lost packet to be sent again.
	dialTimeout = 2500 * time.Millisecond
	// scrapeTimeout is longer than the five seconds after which an instance reports that PostgreSQL does not answer it.
	scrapeTimeout  = 8 * time.Second
	maxScrapeBytes = 16 << 20
)

// The predicate runs first in the same transaction, and frees the query from the service's statement_timeout.
const queries = `servicehub:
  predicate_query: SELECT set_config('statement_timeout', '0', true) IS NOT NULL
  query: |
    SELECT pg_is_in_recovery()::int AS standby,
      (current_setting('synchronous_standby_names') <> '')::int AS awaits_standbys,
      (SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND sync_state IN ('sync', 'quorum')) AS synchronous_standbys,
      (SELECT count(*) FROM pg_stat_wal_receiver WHERE status = 'streaming') AS streaming,
      coalesce(greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0', 0)::bigint AS received,
      (SELECT count(*) FROM pg_settings WHERE pending_restart) AS pending_restart,
      ((SELECT sum(pg_database_size(oid)) FROM pg_database) + (SELECT coalesce(sum(size), 0) FROM pg_ls_waldir()) +
        (SELECT coalesce(sum(size), 0) FROM pg_ls_tmpdir()))::bigint AS used_bytes,
      (SELECT coalesce(min(('x' || substr(name, 9, 8) || substr(name, 19, 6))::bit(56)::bigint), 0)
        FROM pg_ls_archive_statusdir() WHERE name ~ '^[0-9A-F]{24}[.]ready$') AS oldest_unarchived,
      (extract(epoch FROM now()) * 1e6)::bigint AS clock,
      pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS transactions,
      coalesce((extract(epoch FROM CASE WHEN current_setting('track_commit_timestamp')::bool
        THEN (pg_last_committed_xact()).timestamp END) * 1e6)::bigint, 0) AS last_commit,
      coalesce((SELECT (extract(epoch FROM least(last_archived_time, (SELECT max(modification) + interval '1 second'
        FROM pg_ls_archive_statusdir() WHERE name ~ '^[0-9A-F]{24}[.]done$'))) * 1e6)::bigint
        FROM pg_stat_archiver WHERE last_archived_time IS NOT NULL), 0) AS archived_until
  metrics:
  - standby: {usage: GAUGE, description: 1 on a standby}
  - awaits_standbys: {usage: GAUGE, description: 1 if a commit waits for a standby}
  - synchronous_standbys: {usage: GAUGE, description: Streaming standbys that can confirm a commit}
  - streaming: {usage: GAUGE, description: 1 on a standby that streams from its primary}
  - received: {usage: GAUGE, description: "How far a standby has the WAL, in bytes"}
  - pending_restart: {usage: GAUGE, description: Settings that take effect at the next restart}
  - used_bytes: {usage: GAUGE, description: "Size of the databases, the WAL and temporary files"}
  - oldest_unarchived: {usage: GAUGE, description: "Number of the first WAL segment that waits to be archived, or 0"}
  - clock: {usage: GAUGE, description: "The server's time, in microseconds"}
  - transactions: {usage: GAUGE, description: Rises whenever a transaction that has written ends}
  - last_commit: {usage: GAUGE, description: "Time of the last commit, in microseconds, or 0"}
  - archived_until: {usage: GAUGE, description: "When the last archived WAL segment was closed, in microseconds, or 0"}
`

// renderMonitoring turns the instances' cache of results off, so that a sample is as new as its request.
func renderMonitoring() monitoring {
	return monitoring{QuerySecrets: []secretKey{{querySecret, queryKey}}, QueriesTTL: "0s"}
}

// sample is what an instance says of itself. The zero value is that of an instance that did not answer.
type sample struct {
	answered bool
	// up means that PostgreSQL took a connection.
	up bool
	// queried means that the query ran, and so that the fields below are set.
	queried             bool
	standby             bool
	streaming           bool
	awaitsStandbys      bool
	synchronousStandbys int32
	pendingRestart      bool
	usedBytes           int64
	oldestUnarchived    segment
	progress            progress
}

// newScraper returns a client for pod addresses, which no proxy serves. It connects anew
// each time, because an open connection to a dead worker would take longer to fail.
func newScraper() *http.Client {
	return &http.Client{
		Timeout:       scrapeTimeout,
		Transport:     &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func scrape(ctx context.Context, client *http.Client, address string) (sample, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return sample{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return sample{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return sample{}, fmt.Errorf("%s answers %s", request.URL, response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(response.Body, maxScrapeBytes))
	if err != nil {
		return sample{}, fmt.Errorf("read %s: %w", request.URL, err)
	}
	return sampleOf(families), nil
}

func sampleOf(families map[string]*dto.MetricFamily) sample {
	gauge := func(name string) int64 {
		for _, metric := range families["cnpg_"+name].GetMetric() {
			return int64(metric.GetGauge().GetValue())
		}
		return 0
	}
	s := sample{answered: true, up: gauge("collector_up") == 1}
	// An instance repeats its last results while PostgreSQL is down.
	if s.queried = s.up && families["cnpg_servicehub_standby"] != nil; s.queried {
		s.standby = gauge("servicehub_standby") == 1
		s.streaming = gauge("servicehub_streaming") > 0
		s.awaitsStandbys = gauge("servicehub_awaits_standbys") == 1
		s.synchronousStandbys = int32(gauge("servicehub_synchronous_standbys"))
		s.pendingRestart = gauge("servicehub_pending_restart") > 0
		s.usedBytes = gauge("servicehub_used_bytes")
		s.oldestUnarchived = segment(gauge("servicehub_oldest_unarchived"))
		s.progress = progress{
			clock: microseconds(gauge("servicehub_clock")), transactions: gauge("servicehub_transactions"), received: gauge("servicehub_received"),
			lastCommit: microseconds(gauge("servicehub_last_commit")), archivedUntil: microseconds(gauge("servicehub_archived_until")),
		}
	}
	return s
}
