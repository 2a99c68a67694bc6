package protocol

import "slices"

// Bounds on the lists of a report. A parser cuts longer ones.
const (
	MaxNodeNames      = 5
	MaxWorkerShapes   = 64
	MaxStorageClasses = 64
	MaxReportNotes    = 32
	maxFamilies       = 32
	maxEgressURLs     = 256
)

// Report is the runner's account of itself and its cluster. Its size does not
// depend on the size of the cluster.
type Report struct {
	// ConfigID is that of the trust bundle under which the probes ran.
	ConfigID string `json:"configID"`
	// RunnerVersion is empty if the runner sent anything but digits and dots.
	RunnerVersion string `json:"runnerVersion"`
	// Recovers is false for a runner that would ignore or refuse AdoptedAt, Replace, Restore.ToEnd and ActionRemoveArchives.
	Recovers bool `json:"recovers,omitempty"`
	// Families has an entry for each of Config.Families.
	Families []Family `json:"families,omitempty"`
	// Egress has a result for each of Config.EgressURLs, in that order.
	Egress []Check `json:"egress,omitempty"`
	// ObjectStore is nil when Config names no endpoint.
	ObjectStore  *Check `json:"objectStore,omitempty"`
	InClusterAPI Check  `json:"inClusterAPI"`
	// Discovery is nil when the runner could not read it.
	Discovery *Discovery `json:"discovery,omitempty"`
	// Nodes is nil when the runner could not read the nodes and pods.
	Nodes *Nodes `json:"nodes,omitempty"`
	Notes []Note `json:"notes,omitempty"`
}

// Family says whether the cluster can run one service family.
type Family struct {
	Name string `json:"name"`
	// AdapterVersion is 0 when the runner has no adapter for the family.
	AdapterVersion int32 `json:"adapterVersion"`
	// Admission is the result of a dry-run create of the engine resource.
	Admission Check `json:"admission"`
	// Operator is empty when the runner could not tell.
	Operator OperatorOwner `json:"operator,omitempty"`
	// OperatorVersion is the release of the engine's operator, such as 1.30.2. It is empty
	// when the runner could not tell, or sent anything but digits and dots.
	OperatorVersion string `json:"operatorVersion,omitempty"`
}

// OperatorOwner says who installed a family's engine operator.
type OperatorOwner string

const (
	// OperatorAbsent means that nobody did.
	OperatorAbsent OperatorOwner = "Absent"
	// OperatorOfPlatform has the annotation DeliveryAnnotation.
	OperatorOfPlatform OperatorOwner = "Platform"
	// OperatorOfTenant is any other. The platform must leave it alone.
	OperatorOfTenant OperatorOwner = "Tenant"
)

// DeliveryAnnotation is on what the shipped ClusterProfiles install.
const DeliveryAnnotation = "services.kube-dc.com/delivery"

// Capability is something that the runner found in the cluster.
type Capability string

// The capabilities that a runner can discover.
const (
	CapabilityDefaultStorageClass Capability = "defaultStorageClass"
	CapabilityVolumeExpansion     Capability = "volumeExpansion"
	CapabilityVolumeSnapshots     Capability = "volumeSnapshots"
)

// Discovery is what the cluster offers.
type Discovery struct {
	Capabilities   []Capability   `json:"capabilities,omitempty"`
	StorageClasses []StorageClass `json:"storageClasses,omitempty"`
}

// StorageClass is a class in the cluster. The tenant chose its name: match it
// against the provider profile, and do not show it.
type StorageClass struct {
	Name      string `json:"name"`
	Expansion bool   `json:"expansion,omitempty"`
}

// Nodes summarises the cluster's nodes.
type Nodes struct {
	NotReady int32 `json:"notReady"`
	// NotReadyNames holds the first MaxNodeNames of them.
	NotReadyNames []string `json:"notReadyNames,omitempty"`
	// Workers counts all nodes outside the control plane, Ready or not. The
	// averages are of their allocatable resources.
	Workers            int32 `json:"workers"`
	AverageCPUMillis   int64 `json:"averageCPUMillis"`
	AverageMemoryBytes int64 `json:"averageMemoryBytes"`
	// Inventory covers the Ready, schedulable, untainted workers.
	Inventory []WorkerShape `json:"inventory,omitempty"`
}

// WorkerShape is a number of workers that each have at least this much left
// after the requests of all pods other than those of managed instances.
type WorkerShape struct {
	CPUMillis   int64 `json:"cpuMillis"`
	MemoryBytes int64 `json:"memoryBytes"`
	Count       int32 `json:"count"`
}

// ParseReport reads a KindReport payload.
func ParseReport(payload string) (Report, error) {
	return decode(payload, (*Report).vet)
}

// Answers reports whether r has exactly the results that trust asks for. Only
// then are its family names the hub's own.
func (r *Report) Answers(trust Trust) bool {
	config := trust.Config
	return r.ConfigID == trust.ConfigID() &&
		len(r.Egress) == len(config.EgressURLs) &&
		(r.ObjectStore != nil) == (config.ObjectStoreEndpoint != "") &&
		slices.EqualFunc(r.Families, config.Families, func(f Family, name string) bool { return f.Name == name })
}

func (r *Report) vet() bool {
	if !digestPattern.MatchString(r.ConfigID) || len(r.Families) > maxFamilies || len(r.Egress) > maxEgressURLs {
		return false
	}
	r.RunnerVersion = matchOrEmpty(versionPattern, r.RunnerVersion)
	for i := range r.Families {
		family := &r.Families[i]
		if !isLabel(family.Name) || !within(maxCount, family.AdapterVersion) {
			return false
		}
		family.Admission.vet(probeReasons)
		family.OperatorVersion = matchOrEmpty(versionPattern, family.OperatorVersion)
		if !slices.Contains([]OperatorOwner{OperatorAbsent, OperatorOfPlatform, OperatorOfTenant}, family.Operator) {
			family.Operator = ""
		}
	}
	for i := range r.Egress {
		r.Egress[i].vet(probeReasons)
	}
	if r.ObjectStore != nil {
		r.ObjectStore.vet(probeReasons)
	}
	r.InClusterAPI.vet(probeReasons)
	if r.Discovery != nil {
		r.Discovery.vet()
	}
	r.Notes = vetNotes(r.Notes, MaxReportNotes)
	return r.Nodes == nil || r.Nodes.vet()
}

func (d *Discovery) vet() {
	known := []Capability{CapabilityDefaultStorageClass, CapabilityVolumeExpansion, CapabilityVolumeSnapshots}
	d.Capabilities = keep(known, len(known), func(c Capability) bool { return slices.Contains(d.Capabilities, c) })
	d.StorageClasses = keep(d.StorageClasses, MaxStorageClasses, func(c StorageClass) bool { return isSubdomain(c.Name) })
}

func (n *Nodes) vet() bool {
	if !within(maxCount, n.NotReady, n.Workers) || len(n.Inventory) > MaxWorkerShapes ||
		!within(maxCPUMillis, n.AverageCPUMillis) || !within(maxMemoryBytes, n.AverageMemoryBytes) {
		return false
	}
	n.NotReadyNames = keep(n.NotReadyNames, min(MaxNodeNames, int(n.NotReady)), isSubdomain)
	var usable int32
	for _, shape := range n.Inventory {
		if !within(maxCount, shape.Count) || !within(maxCPUMillis, shape.CPUMillis) || !within(maxMemoryBytes, shape.MemoryBytes) {
			return false
		}
		usable += shape.Count
	}
	return usable <= n.Workers
}
