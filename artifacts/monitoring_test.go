package artifacts

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheRunbookHasAnEntryForEachAlertAndNoOther(t *testing.T) {
	type rule struct {
		Alert       string
		Annotations map[string]string
	}
	var alerts, entries []string
	for _, group := range read[struct{ Groups []struct{ Rules []rule } }](t, "chart/files/monitoring/alerts.yaml").Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Alert)
			if link := rule.Annotations["runbook_url"]; !strings.HasSuffix(link, "/docs/operators/runbook.md#"+strings.ToLower(rule.Alert)) {
				t.Errorf("%s links to %q", rule.Alert, link)
			}
		}
	}
	runbook, err := os.ReadFile("../docs/operators/runbook.md")
	if err != nil || len(alerts) == 0 {
		t.Fatalf("there are %d alerts, and reading the runbook gives %v", len(alerts), err)
	}
	for _, heading := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllSubmatch(runbook, -1) {
		entries = append(entries, string(heading[1]))
	}
	if diff := cmp.Diff(alerts, entries); diff != "" {
		t.Errorf("(-alerts +runbook):\n%s", diff)
	}
}
