package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	descriptors "github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// family is one family as the bundle wants it and as the runner reports it.
type family struct {
	name     string
	bundle   v1alpha1.ServiceFamilyBundleSpec
	reported protocol.Family
	runner   string
}

// families returns the plane's families, sorted. It ignores any other family in the report.
func families(needs Needs, report *protocol.Report) []family {
	var all []family
	for _, name := range slices.Sorted(maps.Keys(needs.Bundles)) {
		f := family{name: name, bundle: needs.Bundles[name], runner: report.RunnerVersion}
		if i := slices.IndexFunc(report.Families, func(r protocol.Family) bool { return r.Name == name }); i >= 0 {
			f.reported = report.Families[i]
		}
		all = append(all, f)
	}
	return all
}

// familyCheck is a check that each family passes or fails by itself.
type familyCheck struct {
	success verdict
	failure func(family) (verdict, bool)
}

// all returns the verdict of the first family that fails, or else success.
func (c familyCheck) all(needs Needs, report *protocol.Report) verdict {
	if len(needs.Bundles) == 0 {
		return unknown("NoFamilies", "The plane has no family to check. See status.blockers.")
	}
	for _, f := range families(needs, report) {
		if v, fails := c.failure(f); fails {
			return v
		}
	}
	return c.success
}

func readyFamilies(needs Needs, report *protocol.Report) []string {
	var ready []string
	for _, f := range families(needs, report) {
		fails := func(c familyCheck) bool { _, fails := c.failure(f); return fails }
		if !slices.ContainsFunc([]familyCheck{runnerVersion, adapterVersion, familyAdmission}, fails) {
			ready = append(ready, f.name)
		}
	}
	return ready
}

func engineOperators(needs Needs, report *protocol.Report) []v1alpha1.EngineOperator {
	var operators []v1alpha1.EngineOperator
	for _, f := range families(needs, report) {
		if f.reported.OperatorVersion != "" {
			operators = append(operators, v1alpha1.EngineOperator{Family: f.name, Version: f.reported.OperatorVersion})
		}
	}
	return operators
}

const (
	updateRunner    = "Upgrade the hub's chart, which holds the runner, and check the ClusterProfile service-runner."
	replaceOperator = "The platform never changes it. Upgrade or reconfigure it, or uninstall it to get the platform's."
)

var runnerVersion = familyCheck{
	success: passed("RunnerCurrent", "The runner is as new as each family bundle asks."),
	failure: func(f family) (verdict, bool) {
		have, haveErr := version.ParseGeneric(f.runner)
		want, wantErr := version.ParseGeneric(f.bundle.MinRunnerVersion)
		if haveErr == nil && wantErr == nil && have.AtLeast(want) {
			return verdict{}, false
		}
		return failed("RunnerOutdated", fmt.Sprintf("Family %s needs runner %s or later, and the runner's version is %s. %s",
			f.name, f.bundle.MinRunnerVersion, cmp.Or(f.runner, "not recognized"), updateRunner)), true
	},
}

var adapterVersion = familyCheck{
	success: passed("AdaptersPresent", "The runner carries the adapter that each family bundle asks for."),
	failure: func(f family) (verdict, bool) {
		switch have := f.reported.AdapterVersion; {
		case have == 0:
			return failed(protocol.ReasonAdapterMissing, fmt.Sprintf("The runner has no adapter for family %s. %s", f.name, updateRunner)), true
		case have < f.bundle.MinAdapterVersion:
			return failed("AdapterOutdated", fmt.Sprintf("Family %s needs adapter version %d or later, and the runner has %d. %s",
				f.name, f.bundle.MinAdapterVersion, have, updateRunner)), true
		}
		return verdict{}, false
	},
}

var familyAdmission = familyCheck{
	success: passed("Admitted", "A dry-run create of each family's engine resource reaches its operator's webhooks."),
	failure: func(f family) (verdict, bool) {
		check := f.reported.Admission
		if f.reported.Operator == protocol.OperatorOfTenant && check.Reason == protocol.ReasonOperatorUnsuitable {
			return failed(check.Reason, fmt.Sprintf("The cluster has an operator of its own for family %s, which does not fit, so the family is withheld. %s %s",
				f.name, descriptors.Named(f.name).Advice.OperatorNeeds, replaceOperator)), true
		}
		return failed(cmp.Or(check.Reason, protocol.ReasonUnrecognized),
			fmt.Sprintf("A dry-run create for family %s fails, so the family is withheld. %s", f.name, checkOperator)), !check.OK
	},
}
