package placement

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func placeable(t *testing.T) Input {
	return Input{
		Service:              apitest.Service("db"),
		Project:              v1alpha1.Incarnation{Name: apitest.Project, UID: apitest.ProjectUID},
		Catalog:              catalog.Entries{Plan: apitest.Plan(t), Class: apitest.Class(t), Bundle: apitest.Bundle(t), Storage: catalog.Storage{Profiles: apitest.Profiles(t)}},
		HasConnectivityClass: true,
		Cluster:              observed.Present,
		ClusterUID:           apitest.ClusterUID,
		Planes:               []*plane{apitest.ActivePlane()},
		Book: accounting.Book{
			Reservations: map[types.UID]accounting.Reservation{},
			Inventories: map[string]accounting.Inventory{apitest.Plane: {
				Workers: []accounting.Workers{{Count: 3, CPUMillis: 3000, MemoryBytes: 8 << 30}}, StorageBudgets: map[string]int64{"standard": 100 << 30},
			}},
		},
	}
}

func TestAPlacementRecordsItsPlaneAndThePlansDefaults(t *testing.T) {
	for name, asked := range map[string]v1alpha1.Placement{
		"by cluster":   {ClusterRef: &v1alpha1.NameReference{Name: apitest.Cluster}},
		"by plane":     {DataPlaneRef: &v1alpha1.NameReference{Name: apitest.Plane}},
		"the only one": {},
	} {
		in := placeable(t)
		asked.Mode = v1alpha1.PlacementTenantCluster
		in.Service.Spec.Placement = asked
		got, refused := Decide(in)
		want := apitest.Placement("db")
		want.InstanceNamespace = got.InstanceNamespace
		if refused != nil || !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%s", name, refused, cmp.Diff(want, got))
		}
	}
}

func TestEachIncarnationOfANameGetsANamespaceOfItsOwn(t *testing.T) {
	longest := strings.Repeat("a", 50)
	first := instanceNamespace(v1alpha1.Incarnation{Name: longest, UID: "1"})
	if second := instanceNamespace(v1alpha1.Incarnation{Name: longest, UID: "2"}); first == second || len(first) > 63 {
		t.Errorf("got %s and %s", first, second)
	}
}

func TestEachRefusalNamesItsCause(t *testing.T) {
	quantity := func(text string) *resource.Quantity { return new(resource.MustParse(text)) }
	parameters := func(json string) func(*Input) {
		return func(in *Input) { in.Service.Spec.Parameters = apitest.JSON(json) }
	}
	hold := func(names ...string) func(*Input) {
		return func(in *Input) {
			for _, name := range names {
				in.Book.Reservations[types.UID("earlier-"+name)] = apitest.Placement(name)
			}
		}
	}
	anywhere := func(in *Input) { in.Service.Spec.Placement.ClusterRef = nil }

	type refusedBy struct {
		change  func(*Input)
		message string
	}
	acceptance := map[string][]refusedBy{
		v1alpha1.ReasonPlanNotEntitled: {
			{func(in *Input) { in.Catalog = catalog.Entries{} }, "not on offer"},
			{func(in *Input) { in.Catalog.Plan.Spec.Disabled = true }, "not on offer"},
			{func(in *Input) { in.Catalog.Plan.Annotations = nil }, "postgresql-monitoring"},
			{func(in *Input) { in.Service.Spec.ClassRef.Name = "mysql" }, "spec.classRef.name must be postgresql"},
			{func(in *Input) { in.Service.Spec.Placement.Mode = v1alpha1.PlacementProviderShared }, "ProviderShared is not offered"},
			{func(in *Input) { in.Service.Spec.Connectivity.ClassRef.Name = "public" }, "[tenant-native]"},
			{func(in *Input) { in.Service.Spec.EngineVersion = "16" }, `spec.engineVersion must be "17"`},
			{func(in *Input) { in.Service.Spec.Topology = &v1alpha1.Topology{Instances: new(int32(2))} }, "from 1 to 1"},
			{func(in *Input) { in.Service.Spec.Compute = &v1alpha1.Compute{CPU: quantity("5")} }, "cpu must be from 250m to 4"},
			{func(in *Input) { in.Service.Spec.Compute = &v1alpha1.Compute{Memory: quantity("1Mi")} }, "memory must be from 512Mi"},
			{func(in *Input) { in.Service.Spec.Storage = &v1alpha1.Storage{Size: quantity("101Gi")} }, "at most 100Gi"},
			{func(in *Input) { in.Service.Spec.Storage = &v1alpha1.Storage{Class: "fast"} }, "[standard]"},
			{func(in *Input) { in.Catalog.Plan.Spec.AllowedDeletionPolicies = []v1alpha1.DeletionPolicy{"Delete"} }, "[Delete]"},
			{parameters(`{"expose":{"type":"loadbalancer"}}`), "must be internal"},
			{parameters(`{"backup":{"retentionDays":366}}`), "from 1 to 365"},
			{func(in *Input) {
				parameters(`{"backup":{"enabled":false}}`)(in)
				in.Service.Spec.DeletionPolicy = v1alpha1.DeletionSnapshotAndDelete
			}, "needs backups"},
		},
		v1alpha1.ReasonClassNotVerified: {
			{func(in *Input) { in.Catalog.Class = nil }, "does not exist"},
			{func(in *Input) { in.Catalog.Bundle = nil }, "no ServiceFamilyBundle"},
		},
		v1alpha1.ReasonConnectivityClassAbsent: {{func(in *Input) { in.HasConnectivityClass = false }, "tenant-native does not exist"}},
		v1alpha1.ReasonParameterSchemaRejected: {
			{parameters(`{"version":"17","cpu":2}`), "'cpu', 'version' not allowed"},
			{parameters(`{"database":"a\"; DROP"}`), "spec.parameters.database"},
			{parameters(`{"owner":"postgres"}`), "spec.parameters.owner"},
			{parameters(`{"owner":"public"}`), "spec.parameters.owner"},
			{parameters(`{"postgresql":{"parameters":{"archive_command":"true"}}}`), "archive_command"},
			{parameters(`{"backup":{"schedule":"*/5 * * * *"}}`), "runs 5 minutes apart"},
			{parameters(`{"backup":{"schedule":"0 0 2 * * *"}}`), "five cron fields"},
		},
		v1alpha1.ReasonPlanQuotaExceeded: {{hold("a", "b", "c"), "allows a Project 3"}},
	}
	placing := map[string][]refusedBy{
		v1alpha1.ReasonSelfDataPlaneRequired: {
			{parameters(`{"backup":{"store":{"secretName":"mine"}}}`), "backup.store is a credential input"},
			{func(in *Input) { in.Catalog.Class.Spec.ExecutionProfile = "gpu" }, "execution profile"},
		},
		v1alpha1.ReasonPredecessorUnresolved: {{hold("db", "a", "b"), v1alpha1.AnnotationAdopt + "=disp-"}},
		v1alpha1.ReasonClusterNotFound:       {{func(in *Input) { in.Cluster = observed.Absent }, "no KdcCluster db-cluster"}},
		v1alpha1.ReasonClusterNotRegistered: {
			{func(in *Input) { in.Planes = nil }, "ServiceDataPlaneGrant"},
			{func(in *Input) { in.Planes[0].Status.Registration.Grant = nil }, "ServiceDataPlaneGrant"},
		},
		v1alpha1.ReasonClusterIncarnationChanged: {{func(in *Input) { in.ClusterUID = "recreated" }, "new UID"}},
		v1alpha1.ReasonClusterNotEligible: {
			{func(in *Input) { in.Cluster = observed.Unreadable }, "cannot read"},
			{func(in *Input) { in.Planes[0].Status.Registration.Phase = v1alpha1.RegistrationRevoking }, "not Active"},
			{func(in *Input) { in.Planes[0].Status.Ready = false }, "health check"},
			{func(in *Input) { in.Planes[0].Status.Capabilities = nil }, "projectObjectStore"},
			{func(in *Input) {
				in.Service.Spec.Placement.SiteSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"site": "north"}}
			}, "siteSelector"},
		},
		v1alpha1.ReasonFamilyNotQualified: {
			{func(in *Input) { in.Planes[0].Spec.Families = nil }, "does not serve postgresql"},
			{func(in *Input) { in.Planes[0].Status.ReadyFamilies = nil }, "fails a check"},
		},
		v1alpha1.ReasonClusterAmbiguous: {{func(in *Input) {
			anywhere(in)
			in.Planes = append(in.Planes, apitest.ActivePlane())
			in.Planes[1].Spec.Source.Name = "another"
		}, "another, db-cluster"}},
		v1alpha1.ReasonNoQualifiedDataPlane: {
			{func(in *Input) { anywhere(in); in.Planes[0].Status.Ready = false }, "No cluster"},
			{func(in *Input) {
				anywhere(in)
				in.Service.Spec.Placement.DataPlaneRef = &v1alpha1.NameReference{Name: "dp-foreign"}
			}, "no data plane dp-foreign"},
		},
		v1alpha1.ReasonDispositionLimitReached: {
			{func(in *Input) { in.Dispositions = MaxDispositions }, "5000 dispositions"},
			{func(in *Input) { in.PlaneObjects = map[string]int{apitest.Plane: 4000} }, "use another cluster"},
		},
		v1alpha1.ReasonReservationRejected: {
			{func(in *Input) { in.Service.Spec.Compute = &v1alpha1.Compute{CPU: quantity("4")} }, "with 4 CPU"},
		},
	}

	for ofAcceptance, reasons := range map[bool]map[string][]refusedBy{true: acceptance, false: placing} {
		for reason, cases := range reasons {
			for _, c := range cases {
				in := placeable(t)
				c.change(&in)
				_, refused := Decide(in)
				if refused == nil || refused.Reason != reason || !strings.Contains(refused.Message, c.message) || RefusesAcceptance(refused) != ofAcceptance {
					t.Errorf("got %v, want %s with %q", refused, reason, c.message)
				}
			}
		}
	}
}
