package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox"
)

// samples maps each series, such as name{label="value"}, to its value.
type samples map[string]float64

func getFrom(t *testing.T, hub *sandbox.Hub, path string) (string, error) {
	body, err := newClients(t, hub.Config()).kube.Discovery().RESTClient().Get().RequestURI(path).DoRaw(deadline(t))
	return string(body), err
}

func scrape(t *testing.T, hub *sandbox.Hub) (samples, error) {
	text, err := getFrom(t, hub, "/metrics")
	all := samples{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndexByte(line, ' '); err == nil && at > 0 && line[0] != '#' {
			all[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return all, err
}

// hubMemoryMiB is what the first replica has taken from the system. It never falls, so it also shows a past peak.
func (e *env) hubMemoryMiB(t *testing.T) float64 {
	t.Helper()
	all, err := scrape(t, e.Hubs()[0])
	check(t, err)
	if all["go_memstats_sys_bytes"] == 0 {
		t.Fatal("the hub does not export its memory")
	}
	return all["go_memstats_sys_bytes"] / (1 << 20)
}

// awaitMetrics waits until the series, given without the prefix kdc_services_, have these values.
func awaitMetrics(t *testing.T, hub *sandbox.Hub, want samples) {
	t.Helper()
	eventually(t, "the metrics have their values", func() error {
		got, err := scrape(t, hub)
		for series, value := range want {
			if actual, exported := got["kdc_services_"+series]; !exported || actual != value {
				err = errors.Join(err, fmt.Errorf("%s is %v (exported: %t), want %v", series, actual, exported, value))
			}
		}
		return err
	})
}

// has takes matchers such as label="value".
func (s samples) has(metric string, matchers ...string) bool {
	for series := range s {
		name, labels, _ := strings.Cut(series, "{")
		if name == metric && !slices.ContainsFunc(matchers, func(m string) bool { return !strings.Contains(labels, m) }) {
			return true
		}
	}
	return false
}

func shippedQueries(t *testing.T) (queries []string) {
	t.Helper()
	expression := regexp.MustCompile(`"expr":("(?:[^"\\]|\\.)*")`)
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		content, err := fs.ReadFile(artifacts.Manifests, "chart/files/monitoring/"+file)
		check(t, err)
		content, err = yaml.YAMLToJSON(content)
		check(t, err)
		matches := expression.FindAllSubmatch(content, -1)
		if want := bytes.Count(content, []byte(`"expr"`)); want == 0 || len(matches) != want {
			t.Fatalf("%s: found %d of %d queries", file, len(matches), want)
		}
		for _, match := range matches {
			var query string
			check(t, json.Unmarshal(match[1], &query))
			queries = append(queries, query)
		}
	}
	return queries
}

var (
	// notSelectors are PromQL's ranges, groupings, function calls and logical operators.
	notSelectors = regexp.MustCompile(`\[[^\]]*\]|\w+ by \([^)]*\)|\w+\(| or | and `)
	selector     = regexp.MustCompile(`([a-z]\w*)(\{[^}]*\})?`)
	equalMatcher = regexp.MustCompile(`\w+="[^"]*"`)
)

// expectQueriesAnswerable needs a leader that takes snapshots.
func expectQueriesAnswerable(t *testing.T, hub *sandbox.Hub) {
	t.Helper()
	queries := shippedQueries(t)
	eventually(t, "the hub exports what the alerts and the dashboard ask for", func() error {
		exported, err := scrape(t, hub)
		// Prometheus itself adds this metric, and the label job.
		exported["up"] = 1
		// These exist only while a record is unreadable, and the test of that asks for them.
		exported["kdc_services_unreadable_record"], exported["kdc_services_ledger_unreadable_record"] = 1, 1
		for _, query := range queries {
			for _, used := range selector.FindAllStringSubmatch(notSelectors.ReplaceAllString(query, " "), -1) {
				matchers := slices.DeleteFunc(equalMatcher.FindAllString(used[2], -1), func(m string) bool { return m == `job="servicehub"` })
				if !exported.has(used[1], matchers...) {
					err = errors.Join(err, fmt.Errorf("there is no %s, for %s", used[0], query))
				}
			}
		}
		return err
	})
}

func TestMetricsNameNoTenantAndHealthChecksHaveNames(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	p, hub := e.newProject(t), e.Hubs()[0]
	plane := suspendedPlane(t, p, "a-tenants-cluster")
	p.createService(t, p.newService("a-tenants-service", plane.Name))

	exported, err := scrape(t, hub)
	check(t, err)
	if !exported.has("kdc_services_planes", `phase="Suspended"`) {
		t.Fatalf("the planes are not among %d series", len(exported))
	}
	for series := range exported {
		if strings.Contains(series, p.name) || strings.Contains(series, "a-tenants") || strings.Contains(series, string(plane.UID)) {
			t.Errorf("the labels of %s have no bound", series)
		}
	}
	p.kubectl(sandbox.Admin).fails(t, "Forbidden", "--server="+hub.Config().Host, "get", "--raw=/metrics")

	for _, path := range []string{
		"/livez/controller-loops", "/readyz/hub-cache-sync", "/readyz/restore", "/readyz/etcd",
		"/readyz/poststarthook/registrar", "/readyz/poststarthook/ledger", "/readyz/poststarthook/services",
	} {
		if answer, err := getFrom(t, hub, path); err != nil || answer != "ok" {
			t.Errorf("%s gives %q, %v", path, answer, err)
		}
	}
}
