//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type settingsScenario struct{ db *database }

func (s *settingsScenario) steps() []step {
	return []step{
		{"a new service has buffers that follow its memory", s.sizeBuffers},
		{"bare numbers are in force in PostgreSQL's own units", s.bareNumbers},
		{"a setting that would stop the server is refused, and the service stays Ready", s.refuseSettings},
		{"a Resize below what the settings need is refused", s.refuseResize},
		{"the operator takes every offered setting, and the server starts with them", s.setEverything},
	}
}

func settings(json string) string { return `{"postgresql": {"parameters": ` + json + `}}` }

func (s *settingsScenario) sizeBuffers(t *testing.T) {
	s.db = newDatabase(t, "settings", haPlan)
	// This fails on a zone that the hub takes and the image lacks.
	zones := readFile(t, "../../internal/family/postgresql/timezones.txt")
	s.db.query(t, `SELECT count(set_config('timezone', zone, true)) FROM regexp_split_to_table('`+zones+`', '\s+') AS zone`)
	expect(t, "the settings for 1Gi", s.db.query(t, "SELECT current_setting('shared_buffers'), current_setting('effective_cache_size')"), "256MB|768MB")
}

func (s *settingsScenario) bareNumbers(t *testing.T) {
	s.db.setParameters(t, settings(`{"work_mem": 8192, "shared_buffers": 65536, "random_page_cost": 1.1, "jit": false}`))
	for name, want := range map[string]string{"work_mem": "8MB", "shared_buffers": "512MB", "random_page_cost": "1.1", "jit": "off"} {
		s.db.awaitSetting(t, name, want)
	}
	s.db.awaitReady(t)
}

func (s *settingsScenario) refuseSettings(t *testing.T) {
	before, good := s.db.processes(t), admin.get(t, s.db.service(), "{.spec.parameters}")
	for name, value := range map[string]string{
		"effective_cache_size": "256M", "work_mem": "8mb", "timezone": "Asia/Beijing", "huge_pages": "on", "max_wal_senders": "0", "shared_buffers": "2GB",
	} {
		s.db.setParameters(t, settings(fmt.Sprintf("{%q: %q}", name, value)))
		expectText(t, "the refusal", s.db.awaitCondition(t, v1alpha1.ConditionReconciled, "False ParameterSchemaRejected"), name, "must be")
		expect(t, "Ready", admin.get(t, s.db.service(), condition("Ready", "status")), "True")
		admin.run(t, "patch", s.db.service(), "--type=json", "--patch", `[{"op": "replace", "path": "/spec/parameters", "value": `+good+`}]`)
		s.db.awaitCondition(t, v1alpha1.ConditionReconciled, "True Applied")
	}
	expect(t, "work_mem", s.db.query(t, "SHOW work_mem"), "8MB")
	expect(t, "the servers", s.db.processes(t), before)
}

func (s *settingsScenario) refuseResize(t *testing.T) {
	status := s.db.attempt(t, "Resize", "parameters: {memory: 512Mi}")
	expectEnd(t, status, v1alpha1.OperationRejected, v1alpha1.ReasonInvalidParameters)
	expectText(t, "the refusal", status.Message, "shared_buffers", "512Mi")
}

// setEverything gives each setting the value that it has, and two a lower one, which the primary must take on before its standby.
func (s *settingsScenario) setEverything(t *testing.T) {
	var offered map[string]json.RawMessage
	check(t, json.Unmarshal([]byte(operator.get(t, "managedserviceclass/postgresql", "{.spec.parameterSchema.properties.postgresql.properties.parameters.properties}")), &offered))
	values := map[string]string{}
	for row := range strings.Lines(s.db.query(t, "SELECT lower(name), setting FROM pg_settings")) {
		if name, value, _ := strings.Cut(strings.TrimSpace(row), "|"); offered[name] != nil {
			values[name] = value
		}
	}
	if len(values) != len(offered) {
		t.Fatalf("the server knows %d of the %d offered settings", len(values), len(offered))
	}
	values["max_connections"], values["max_worker_processes"] = "50", "8"
	all, err := json.Marshal(values)
	check(t, err)
	s.db.holdConnection(t)
	writer := s.db.startWriter(t, 0)
	s.db.setParameters(t, settings(string(all)))
	s.db.awaitSetting(t, "max_connections", "50")
	s.db.awaitReady(t)
	expectWithin(t, "pause in writes, lower max_connections", writer.finish(t).length(), switchoverPause)
}
