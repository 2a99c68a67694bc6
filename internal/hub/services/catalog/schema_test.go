package catalog

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func offers(t *testing.T, e Entries, json string) bool {
	t.Helper()
	schema, err := parameters.Compile(e.OfferedSchema())
	apitest.Check(t, err)
	return schema.Check(apitest.JSON(json)) == nil
}

func TestTheOfferedSchemaAgreesWithPlacement(t *testing.T) {
	for name, change := range map[string]func(*v1alpha1.ManagedServicePlanSpec){
		"the shipped plan": func(*v1alpha1.ManagedServicePlanSpec) {},
		"a strict plan": func(plan *v1alpha1.ManagedServicePlanSpec) {
			plan.Backup.MinRetentionDays, plan.Backup.MaxRetentionDays = 7, 35
			plan.Operations.Allowed = slices.DeleteFunc(plan.Operations.Allowed, func(t v1alpha1.OperationType) bool { return t == v1alpha1.OperationVerifyBackup })
			plan.AllowedDeletionPolicies = []v1alpha1.DeletionPolicy{v1alpha1.DeletionSnapshotAndDelete}
		},
	} {
		e := shipped(t)
		change(&e.Plan.Spec)
		for _, json := range []string{
			`{}`, `{"database":"orders"}`, `{"database":"postgres"}`, `{"postgresql":{"parameters":{"work_mem":"8MB"}}}`,
			`{"backup":{"store":{}}}`, `{"backup":{"verifyEveryDays":7}}`, `{"backup":{"enabled":false}}`, `{"backup":{"enabled":true}}`,
			`{"expose":{"type":"internal"}}`, `{"expose":{"type":"gateway"}}`, `{"expose":{"type":"loadbalancer"}}`,
			`{"backup":{"retentionDays":6}}`, `{"backup":{"retentionDays":7}}`, `{"backup":{"retentionDays":35}}`,
			`{"backup":{"retentionDays":36}}`, `{"backup":{"retentionDays":366}}`,
		} {
			spec := apitest.Service("db").Spec
			spec.Parameters, spec.DeletionPolicy = apitest.JSON(json), e.Plan.Spec.AllowedDeletionPolicies[0]
			_, refused := Resolve(spec, e.Pinned())
			if refused = cmp.Or(refused, Unsupported(spec, e.Class.Spec)); offers(t, e, json) != (refused == nil) {
				t.Errorf("%s, %s: the schema disagrees with placement, which says %v", name, json, refused)
			}
		}
	}
}

func TestTheOfferedSchemaHasThePlansDefaultsAndNoTraceOfWhatIsRefused(t *testing.T) {
	schema := string(shipped(t).OfferedSchema().Raw)
	for text, want := range map[string]bool{`"default":7,`: true, `"default":"0 2 * * *"`: true, `"store"`: false, "loadbalancer": false} {
		if strings.Contains(schema, text) != want {
			t.Errorf("the schema has %s: %t, want %t", text, !want, want)
		}
	}
}

func TestAnOperatorsOwnSchemaIsNarrowedAndNeverWidened(t *testing.T) {
	e := shipped(t)
	e.Class.Spec.ParameterSchema = apitest.JSON(`{
		"properties": {"backup": {"$ref": "#/$defs/backup"}, "copy": {"$ref": "#/$defs/backup"}},
		"$defs": {
			"days": {"type": "integer", "minimum": 3},
			"backup": {"properties": {"store": {"type": "object"}, "retentionDays": {"$ref": "#/$defs/days"}}}
		}
	}`)
	for json, want := range map[string]bool{
		`{"backup":{"store":{}}}`:                    false,
		`{"backup":{"retentionDays":2}}`:             false,
		`{"backup":{"retentionDays":3}}`:             true,
		`{"backup":{"retentionDays":366}}`:           false,
		`{"copy":{"store":{},"retentionDays":1000}}`: true,
	} {
		if offers(t, e, json) != want {
			t.Errorf("%s: want %t", json, want)
		}
	}
	for _, whole := range []string{`true`, `{"$ref":"#"}`, `{"properties":{"backup":true}}`} {
		if e.Class.Spec.ParameterSchema = apitest.JSON(whole); !parameters.Equal(e.OfferedSchema(), apitest.JSON(whole)) {
			t.Errorf("%s became %s", whole, e.OfferedSchema().Raw)
		}
	}
}
