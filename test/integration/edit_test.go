package integration

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// farWindow opens in three days.
func farWindow() *v1alpha1.MaintenanceWindow {
	return &v1alpha1.MaintenanceWindow{Day: time.Now().UTC().AddDate(0, 0, 3).Weekday().String()[:3], DurationMinutes: 60}
}

// awaitEvents waits until, for each pattern, an Event about the object matches it as "Reason Message".
func (p *project) awaitEvents(t *testing.T, object string, patterns ...string) {
	t.Helper()
	eventually(t, object+" has its Events", func() error {
		events, err := p.env.kube.CoreV1().Events(p.name).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		if err != nil {
			return err
		}
		var all strings.Builder
		for _, event := range events.Items {
			fmt.Fprintln(&all, event.Reason, event.Message)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(all.String()) {
				return fmt.Errorf("none matches %q:\n%s", pattern, &all)
			}
		}
		return nil
	})
}

// editsTheSize takes a Ready service of two instances, with 4Gi of memory and 30Gi of storage, whose window is closed.
func editsTheSize(t *testing.T, c *cluster, service *v1alpha1.ManagedService) {
	p, admin := c.project, c.project.kubectl(sandbox.Admin)
	edit := func(spec string) []string {
		return []string{"patch", "managedservice", service.Name, "--type=merge", "-p", `{"spec":` + spec + `}`}
	}
	await := func(condition string, status metav1.ConditionStatus, reason string) *v1alpha1.ManagedService {
		t.Helper()
		return p.awaitServiceCondition(t, service.Name, condition, status, reason)
	}

	admin.warns(t, "InvalidParameters: A volume cannot shrink", edit(`{"storage":{"size":"25Gi"}}`)...)
	await(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidParameters)

	// The setting fits only the new memory.
	const waits = v1alpha1.ReasonAwaitingMaintenanceWindow
	admin.warns(t, waits, edit(`{"storage":{"size":"30Gi"},"compute":{"memory":"8Gi"},"parameters":{"postgresql":{"parameters":{"shared_buffers":"4GB"}}}}`)...)
	waiting := await(v1alpha1.ConditionReconciled, metav1.ConditionFalse, waits)
	check(t, hasCondition(waiting.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, ""))
	p.awaitEvents(t, service.Name, waits+" The maintenance window opens at .*Resize orders-resize-")

	admin.warns(t, waits, edit(`{"parameters":{"backup":{"retentionDays":21}}}`)...)
	p.awaitService(t, service.Name, "takes on the edit that needs no restart", func(s *v1alpha1.ManagedService) error {
		return cmp.Or(expectEqual(21, s.Status.EffectiveConfiguration.Backup.RetentionDays), hasCondition(s.Status.Conditions, v1alpha1.ConditionReconciled, metav1.ConditionFalse, waits))
	})

	_, warnings, err := admin.try(t, edit(`{"maintenance":{"applyImmediately":true}}`)...)
	check(t, cmp.Or(err, expectEqual("", warnings)))
	admin.run(t, "wait", "--for=condition=Reconciled", "managedservice", service.Name, "--timeout="+patience.String())
	engine := c.engineOf(t, service)
	check(t, expectEqual("8Gi 4GB", kube.String(engine, "spec", "resources", "limits", "memory")+" "+kube.String(engine, "spec", "postgresql", "parameters", "shared_buffers")))
	p.awaitEvents(t, service.Name, "OperationRejected ExpandStorage orders-expandstorage-", "OperationSucceeded Resize orders-resize-", "Available The service passes")

	admin.stdin(operationManifest("by-name", "type: ExpandStorage, parameters: {size: 35Gi}")).run(t, "apply", "-f", "-")
	overtaken := await(v1alpha1.ConditionSizeInSync, metav1.ConditionFalse, v1alpha1.ReasonSpecOvertaken)
	check(t, expectEqual("35Gi", overtaken.Status.EffectiveConfiguration.Size.Storage.String()))
	admin.run(t, "wait", "--for=condition=Ready", "serviceoperation/by-name", "--timeout="+patience.String())
	admin.stdin(operationManifest("by-name", "type: ExpandStorage, parameters: {size: 35Gi}")).run(t, "replace", "-f", "-")
	p.awaitService(t, service.Name, "sums up its operations", func(s *v1alpha1.ManagedService) error {
		return expectEqual(true, s.Status.OperationSummary.Running == 0 && s.Status.OperationSummary.Last.Phase == v1alpha1.OperationSucceeded)
	})
}

// operationManifest has neither a serviceUID nor an idempotencyKey.
func operationManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: ServiceOperation\nmetadata: {name: %s}\nspec: {serviceRef: {name: orders}, %s}", v1alpha1.SchemeGroupVersion, name, spec)
}

func warnsOfMistakes(t *testing.T, p *project) {
	const service = `{apiVersion: services.kube-dc.com/v1alpha1, kind: ManagedService, metadata: {name: wrong}, spec: {classRef: {name: postgresql},
  planRef: {name: postgresql-tenant-dev}, placement: {clusterRef: {name: bd}}, compute: {cpu: 99}, storage: {size: 9Ti}, parameters: {databse: x}}}`
	for manifest, want := range map[string][]string{
		operationManifest("dry", "type: Resize, parameters: {cpu: 99, memory: 99Gi, size: 1Gi}"): {
			"InvalidParameters: Resize takes", "PlanLimitExceeded: spec.parameters.cpu", "PlanLimitExceeded: spec.parameters.memory",
		},
		operationManifest("dry", "type: MinorUpgrade, parameters: {imageName: '"+missingImage+"'}"):              {"ApprovalRequired"},
		operationManifest("dry", "type: RestoreToNew, restore: {backupRef: {name: none}, target: {name: copy}}"): {"RestoreSourceInvalid"},
		operationManifest("dry", "type: ExpandStorage, parameters: {size: 200Gi}"):                               {"ReservationRejected"},
		operationManifest("dry", "type: Backup"):                                                                 nil,
		strings.Replace(operationManifest("dry", "type: Backup"), "orders", "odrers", 1):                         {"ServiceNotFound"},
		service: {"PlanNotEntitled: spec.compute.cpu", "PlanNotEntitled: spec.storage.size", "ParameterSchemaRejected", "ClusterNotFound"},
	} {
		_, warnings, err := p.kubectl(sandbox.Admin).stdin("---\n"+manifest).try(t, "create", "--dry-run=server", "-f", "-")
		check(t, err)
		if pattern := `^(Warning: ` + strings.Join(want, `.*\nWarning: `) + `.*\n)`; len(want) > 0 && !regexp.MustCompile(pattern+`$`).MatchString(warnings) || len(want) == 0 && warnings != "" {
			t.Errorf("%s\ngot the warnings\n%swant %q", manifest, warnings, want)
		}
	}
}

func TestAServiceThatWasNeverPlacedCanBeMended(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	p.activeMock(t, "db")
	mistyped := p.newService("orders", "bd")
	mistyped.Spec.PlanRef.Name = "postgresql-tenant-deb"
	p.applying(t, mistyped).run(t, "apply", "-f", "-")
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonPlanNotEntitled)

	p.applying(t, p.newService("orders", "db")).run(t, "apply", "-f", "-")
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionPlaced, metav1.ConditionTrue, "")
	p.applying(t, mistyped).fails(t, "the service has been placed", "apply", "-f", "-")
}
