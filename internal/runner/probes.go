package runner

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	probeTimeout = 5 * time.Second
	// One lost packet must not take a plane out of service.
	probeAttempts = 2
)

type prober struct {
	client   kubernetes.Interface
	config   *rest.Config
	adapters map[string]family.Adapter
	metrics  *metrics
}

// findings is a report that still lacks its nodes.
type findings struct {
	protocol.Report
	// nodesReadable is false when the node and pod caches can no longer be
	// trusted, since a broken watch leaves them as they were.
	nodesReadable bool
}

// allPassed relies on each failed probe leaving a note.
func (f findings) allPassed() bool { return len(f.Notes) == 0 }

// round runs probes side by side and collects the notes of those that fail.
type round struct {
	metrics *metrics
	tasks   sync.WaitGroup
	mu      sync.Mutex
	notes   []protocol.Note
}

func (r *round) start(ctx context.Context, probe, target string, result *protocol.Check, test func(context.Context) error) {
	r.tasks.Go(func() {
		var err error
		for range probeAttempts {
			attempt, cancel := context.WithTimeout(ctx, probeTimeout)
			err = test(attempt)
			cancel()
			if err == nil {
				*result = protocol.Passed()
				return
			}
		}
		problem := family.ProblemOf(err, protocol.ReasonReadFailed)
		*result = protocol.Failed(problem.Reason)
		r.metrics.probeFailures.WithLabelValues(probe, string(problem.Reason)).Inc()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes = append(r.notes, protocol.NewNote(protocol.SourceProbe, probe+" "+target, problem.Error()))
	})
}

func (p *prober) probe(ctx context.Context, trust protocol.Trust) findings {
	config := trust.Config
	f := findings{Report: protocol.Report{
		ConfigID:      trust.ConfigID(),
		RunnerVersion: version.Version,
		Families:      make([]protocol.Family, len(config.Families)),
		Egress:        make([]protocol.Check, len(config.EgressURLs)),
	}}
	r := round{metrics: p.metrics}
	for i, name := range config.Families {
		test := func(context.Context) error { return &family.Problem{Reason: protocol.ReasonAdapterMissing} }
		f.Families[i].Name = name
		if adapter := p.adapters[name]; adapter != nil {
			f.Families[i].AdapterVersion, test = adapter.Version(), adapter.ProbeAdmission
			r.start(ctx, "operator", name, new(protocol.Check), func(ctx context.Context) error {
				operator, err := adapter.FindOperator(ctx)
				f.Families[i].Operator, f.Families[i].OperatorVersion = operator.Owner, operator.Version
				return err
			})
		}
		r.start(ctx, "admission", name, &f.Families[i].Admission, test)
	}
	for i, url := range config.EgressURLs {
		r.start(ctx, "egress", url, &f.Egress[i], func(ctx context.Context) error { return probeURL(ctx, url) })
	}
	if url := config.ObjectStoreEndpoint; url != "" {
		f.ObjectStore = &protocol.Check{}
		r.start(ctx, "object-store", url, f.ObjectStore, func(ctx context.Context) error { return probeURL(ctx, url) })
	}
	r.start(ctx, "in-cluster-api", "default/kubernetes", &f.InClusterAPI, p.probeInClusterAPI)
	var discovered, listed protocol.Check
	r.start(ctx, "discovery", "storage", &discovered, func(ctx context.Context) (err error) {
		f.Discovery, err = p.discover(ctx)
		return err
	})
	r.start(ctx, "inventory", "nodes and pods", &listed, p.probeInventory)
	r.tasks.Wait()

	slices.SortFunc(r.notes, func(a, b protocol.Note) int { return cmp.Compare(a.Subject, b.Subject) })
	f.Notes, f.nodesReadable = r.notes, listed.OK
	return f
}

func (p *prober) probeInventory(ctx context.Context) error {
	if _, err := p.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return err
	}
	_, err := p.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

func (p *prober) discover(ctx context.Context) (*protocol.Discovery, error) {
	classes, err := p.client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	err = p.client.Discovery().RESTClient().Get().AbsPath("/apis/snapshot.storage.k8s.io/v1").Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return describeStorage(classes.Items, err == nil), nil
}

func describeStorage(classes []storagev1.StorageClass, snapshots bool) *protocol.Discovery {
	var d protocol.Discovery
	for _, class := range classes {
		expands := class.AllowVolumeExpansion != nil && *class.AllowVolumeExpansion
		if len(d.StorageClasses) < protocol.MaxStorageClasses {
			d.StorageClasses = append(d.StorageClasses, protocol.StorageClass{Name: class.Name, Expansion: expands})
		}
		if expands {
			d.Capabilities = append(d.Capabilities, protocol.CapabilityVolumeExpansion)
		}
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			d.Capabilities = append(d.Capabilities, protocol.CapabilityDefaultStorageClass)
		}
	}
	if snapshots {
		d.Capabilities = append(d.Capabilities, protocol.CapabilityVolumeSnapshots)
	}
	slices.Sort(d.Capabilities)
	d.Capabilities = slices.Compact(d.Capabilities)
	return &d
}
