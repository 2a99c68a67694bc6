package health

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// reportChecks are the conditions that the runner's report decides.
var reportChecks = []struct {
	condition string
	check     func(Needs, *protocol.Report) verdict
}{
	{v1alpha1.ConditionBundleReady, runnerVersion.all},
	{v1alpha1.ConditionAdapterCoverage, adapterVersion.all},
	{v1alpha1.ConditionEgressReady, egress},
	{v1alpha1.ConditionCapabilitiesDiscovered, discovery},
	{v1alpha1.ConditionWorkerShapeQualified, workerShape},
	{v1alpha1.ConditionInClusterAPIHealthy, inClusterAPI},
	{v1alpha1.ConditionNodesReady, nodes},
	{v1alpha1.ConditionFamilyAdmissionReady, familyAdmission.all},
	{v1alpha1.ConditionObjectStoreReachable, objectStore},
}

func (a *Assessment) assessReport(in Input) {
	report, substitute := in.report()
	for _, c := range reportChecks {
		v := substitute
		switch {
		case c.condition == v1alpha1.ConditionObjectStoreReachable && in.Stage == StageManaged && len(in.Needs.ObjectStores) > 1:
			v = failed(v1alpha1.ReasonObjectStoreEndpointsConflict,
				"The plans of the plane's families name more than one objectStoreEndpoint. Give them all the same one.")
		case report != nil:
			v = c.check(in.Needs, report)
		case c.condition == v1alpha1.ConditionCapabilitiesDiscovered && unusable(remote.Reason(substitute.reason)):
			v = failed(substitute.reason, substitute.message)
		}
		a.set(in, c.condition, v)
	}

	switch {
	case report != nil:
		a.RunnerVersion = report.RunnerVersion
		a.EngineOperators = engineOperators(in.Needs, report)
		a.ReadyFamilies = readyFamilies(in.Needs, report)
		if report.Discovery != nil {
			for _, capability := range report.Discovery.Capabilities {
				a.Capabilities = append(a.Capabilities, string(capability))
			}
		}
	case substitute == notCheckedYet:
		a.ReadyFamilies = slices.DeleteFunc(slices.Clone(in.Stored.ReadyFamilies), func(family string) bool {
			_, wanted := in.Needs.Bundles[family]
			return !wanted
		})
		a.Capabilities = slices.DeleteFunc(slices.Clone(in.Stored.Capabilities), func(c string) bool { return c == v1alpha1.CapabilityProjectObjectStore })
	}
	if meta.IsStatusConditionTrue(a.Conditions, v1alpha1.ConditionObjectStoreReachable) {
		a.Capabilities = append(a.Capabilities, v1alpha1.CapabilityProjectObjectStore)
	}
	slices.Sort(a.Capabilities)
}

// report returns the runner's report, or else the verdict that stands in for its checks.
func (in Input) report() (*protocol.Report, verdict) {
	if v, ok := in.unobservable(); ok {
		return nil, v
	}
	o := in.Observation
	reason := o.ReportHealth.Reason
	switch {
	case o.Report != nil:
		return o.Report, verdict{}
	case o.ReportHealth.State == remote.Unknown, reason == remote.ReasonReportOutdated && o.Heartbeat != remote.HeartbeatStale:
		return nil, notCheckedYet
	case unusable(reason):
		return nil, unknown(reason, "The hub cannot read the runner's report. Check that the runner is the one that the ClusterProfile delivers.")
	default:
		return nil, unknown(reason, "The runner has not reported on the current settings. "+checkRunner)
	}
}

func unusable(reason remote.Reason) bool {
	return reason == remote.ReasonReportTooLarge || reason == remote.ReasonReportMalformed || reason == remote.ReasonReportUnsupported
}

var (
	noProfile = unknown(v1alpha1.ReasonProviderProfileMissing, "The check needs the plane's ProviderProfile, which is missing or closed to this Project.")
	noNodes   = unknown(protocol.ReasonReadFailed, "The runner cannot read the cluster's nodes and pods. Restore its ClusterRole. "+seeReport)
)

func egress(needs Needs, report *protocol.Report) verdict {
	if needs.Profile == nil {
		return noProfile
	}
	urls := needs.Profile.DefaultEgressProbeURLs
	if len(urls) != len(report.Egress) {
		return notCheckedYet
	}
	if i := slices.IndexFunc(report.Egress, func(c protocol.Check) bool { return !c.OK }); i >= 0 {
		return failed(report.Egress[i].Reason, fmt.Sprintf("The runner's probe of %s fails. Check the cluster's DNS, network policies and egress.", urls[i]))
	}
	return passed("ProbesPassed", fmt.Sprintf("The runner reaches every egress URL of the provider profile (%d).", len(urls)))
}

func discovery(_ Needs, report *protocol.Report) verdict {
	if report.Discovery == nil {
		return failed(protocol.ReasonReadFailed, "The runner cannot read the cluster's storage classes. Restore its ClusterRole. "+seeReport)
	}
	return passed("Discovered", "The runner has read what the cluster offers.")
}

func workerShape(needs Needs, report *protocol.Report) verdict {
	switch {
	case needs.Profile == nil:
		return noProfile
	case report.Nodes == nil:
		return noNodes
	case report.Nodes.Workers == 0:
		return failed("NoWorkers", "The cluster has no worker. Add a worker pool to the KdcCluster.")
	}
	var short []string
	below := func(what string, average, minimum *resource.Quantity) {
		if minimum != nil && average.Cmp(*minimum) < 0 {
			short = append(short, fmt.Sprintf("%s is %s, below the profile's %s", what, average, minimum))
		}
	}
	below("CPU", resource.NewMilliQuantity(report.Nodes.AverageCPUMillis, resource.DecimalSI), needs.Profile.MinWorkerCPU)
	below("memory", resource.NewQuantity(report.Nodes.AverageMemoryBytes, resource.BinarySI), needs.Profile.MinWorkerMemory)
	if len(short) > 0 {
		return failed("WorkersTooSmall", "The workers' average allocatable "+strings.Join(short, ", and ")+". Use larger workers.")
	}
	return passed("Qualified", "The workers meet the provider profile's minimum.")
}

func inClusterAPI(_ Needs, report *protocol.Report) verdict {
	switch check := report.InClusterAPI; {
	case check.OK:
		return passed("Answering", "Every address of the default/kubernetes EndpointSlice answers TLS.")
	case check.Reason == protocol.ReasonEndpointSliceMissing:
		return failed(check.Reason, "The default/kubernetes EndpointSlice is missing or has no address. "+checkEndpointSlice)
	default:
		return failed(check.Reason, "Not every address of the default/kubernetes EndpointSlice answers TLS. "+checkEndpointSlice)
	}
}

func nodes(_ Needs, report *protocol.Report) verdict {
	n := report.Nodes
	switch {
	case n == nil:
		return noNodes
	case n.NotReady == 0:
		return passed("AllNodesReady", "No node is NotReady.")
	}
	message := fmt.Sprintf("NotReady nodes: %d", n.NotReady)
	if names := n.NotReadyNames; len(names) > 0 {
		message += " (" + strings.Join(names[:min(len(names), protocol.MaxNodeNames)], ", ") + ")"
	}
	return failed("NodesNotReady", message+". They add no capacity. In the cluster, run: kubectl get nodes")
}

func objectStore(_ Needs, report *protocol.Report) verdict {
	switch check := report.ObjectStore; {
	case check == nil:
		return unknown("NoObjectStoreEndpoint", "No enabled plan of the plane's families names an endpoint to probe.")
	case check.OK:
		return passed("Reachable", "The runner reaches the object-store endpoint.")
	default:
		return failed(check.Reason, "The runner's probe of the plans' object-store endpoint fails. Check the store, its certificate and the cluster's egress.")
	}
}
