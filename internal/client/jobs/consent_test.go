package jobs

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type change func(*consentState)

func annotated(families ...string) change {
	return func(st *consentState) { st.cluster.Families = families }
}

func optIn(st *consentState) { st.cluster.OptIn = kubedc.OptInEnabled }

// granted adds a grant in a state such as "Bound" or "Refused/DuplicateGrant".
func granted(name, state string, families ...string) change {
	return func(st *consentState) {
		g := st.newGrant(families)
		phase, reason, _ := strings.Cut(state, "/")
		g.Name, g.Status.Phase, g.Status.Reason = name, v1alpha1.GrantPhase(phase), reason
		st.grants = append(st.grants, *g)
	}
}

func inPhase(phase v1alpha1.RegistrationPhase, families ...string) change {
	return func(st *consentState) {
		st.plane = &v1alpha1.DataPlane{Spec: v1alpha1.DataPlaneSpec{Families: families}, Status: v1alpha1.DataPlaneStatus{Phase: phase}}
	}
}

func TestGrantWritesOnlyWhatTheConsentLacks(t *testing.T) {
	active := []change{optIn, annotated("pg"), granted("db", "Bound", "pg"), inPhase("Active", "pg")}
	then := func(base []change, more ...change) []change { return append(base[:len(base):len(base)], more...) }
	for name, tc := range map[string]struct {
		given []change
		asked []string
		want  string
	}{
		"a bare cluster gets all that is offered": {nil, nil, "create db, annotate kafka,pg"},
		"the flag narrows that":                   {nil, []string{"pg"}, "create db, annotate pg"},
		"repeating never widens":                  {active, nil, "keep db"},
		"an interrupted run is finished":          {[]change{granted("db", "Pending", "pg")}, nil, "keep db, annotate pg"},
		"an opt-in without a grant":               {[]change{optIn, annotated("pg"), inPhase("Bootstrapping")}, nil, "create db"},
		"narrowing needs no new grant": {
			[]change{optIn, annotated("kafka", "pg"), granted("db", "Bound", "kafka", "pg"), inPhase("Active")}, []string{"pg"}, "keep db, annotate pg"},
		"an opt-out that the hub has not seen": {
			then(active, func(st *consentState) { st.cluster.OptIn = kubedc.OptInAbsent }), nil, "create db-2, annotate pg"},
		"a grant's status lags behind its plane": {then(active, inPhase("Revoking", "pg")), nil, "create db-2"},
		"a terminating grant keeps its name": {
			then(active, func(st *consentState) { st.grants[0].DeletionTimestamp = &metav1.Time{} }), nil, "create db-2"},
		"spent grants are left alone": {
			[]change{optIn, annotated("pg"), granted("db", "Consumed", "pg"), granted("db-2", "Refused/NotAfterWatermark", "pg"), inPhase("Retired")}, nil, "create db-3"},
		"the grant of an earlier cluster": {
			[]change{granted("db", "Pending", "pg"), func(st *consentState) { st.cluster.UID = "new" }}, []string{"pg"}, "create db-2, annotate pg"},
		"a grant that the annotation will revive": {
			[]change{optIn, annotated("kafka"), granted("db", "Refused/FamiliesNarrower", "pg")}, []string{"pg"}, "keep db, annotate pg"},
		"reinstating covers what is served":  {[]change{inPhase("Revoking", "pg")}, nil, "create db, annotate pg"},
		"reinstating with less is refused":   {[]change{inPhase("Revoking", "pg")}, []string{"kafka"}, "must cover pg"},
		"a bound grant cannot be widened":    {active, []string{"kafka", "pg"}, "does not cover kafka"},
		"a pending grant cannot be widened":  {[]change{granted("db", "Pending", "pg")}, []string{"kafka", "pg"}, "covers only pg"},
		"two pending grants are not guessed": {[]change{granted("a", "Pending", "pg"), granted("b", "Pending", "pg")}, nil, "binds neither"},
		"a misspelt family":                  {nil, []string{"gp"}, "no plan is offered for gp"},
		"no Cluster API":                     {[]change{func(st *consentState) { st.cluster.ClusterAPI = false }}, nil, "does not use Cluster API"},
		"a deleting cluster":                 {[]change{func(st *consentState) { st.cluster.Deleting = true }}, nil, "is being deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			st := consentState{cluster: Cluster{Cluster: kubedc.Cluster{Name: "db", UID: "uid", ClusterAPI: true}, source: &unstructured.Unstructured{}}}
			for _, apply := range tc.given {
				apply(&st)
			}
			c, err := st.decide(tc.asked, []string{"kafka", "pg"})
			if err != nil {
				if !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got the error %q, want %q", err, tc.want)
				}
				return
			}
			got := fmt.Sprint(map[bool]string{true: "create ", false: "keep "}[c.create], c.grant.Name)
			if c.annotate {
				got += ", annotate " + strings.Join(c.families, ",")
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
