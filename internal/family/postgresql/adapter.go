package postgresql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/protocol"
)

type adapter struct {
	client  dynamic.Interface
	kube    kubernetes.Interface
	monitor *monitor
	// installed is closed by markInstalled, once the operator's kinds are known to exist.
	installed     chan struct{}
	markInstalled func()
}

func newAdapter(config *rest.Config) (family.Adapter, error) {
	a := &adapter{monitor: &monitor{client: newScraper(), last: map[types.UID]*reading{}, commits: map[types.UID]*commitLog{}}, installed: make(chan struct{})}
	a.markInstalled = sync.OnceFunc(func() { close(a.installed) })
	var clientErr, kubeErr error
	a.client, clientErr = dynamic.NewForConfig(config)
	a.kube, kubeErr = kubernetes.NewForConfig(config)
	return a, errors.Join(clientErr, kubeErr)
}

func (*adapter) Version() int32 { return 3 }

func (a *adapter) Watch(ctx context.Context, changed func(types.UID)) {
	// The runner is delivered before the operator, and an informer that starts too early backs off for half a minute.
	select {
	case <-a.installed:
	case <-ctx.Done():
		return
	}
	engines := dynamicinformer.NewFilteredDynamicInformer(a.client, clusters, metav1.NamespaceAll, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		func(o *metav1.ListOptions) { o.LabelSelector = protocol.InstanceLabel }).Informer()
	engineChanged := func(o metav1.Object) { changed(types.UID(o.GetLabels()[protocol.InstanceLabel])) }
	// A schedule's Backups need not carry the instance's label.
	taken := dynamicinformer.NewFilteredDynamicInformer(a.client, backups, metav1.NamespaceAll, 0, nil, nil).Informer()
	backupChanged := func(o metav1.Object) {
		neighbours, _ := engines.GetIndexer().ByIndex(cache.NamespaceIndex, o.GetNamespace()) // the index exists
		for _, engine := range informing.Typed[metav1.Object](neighbours) {
			engineChanged(engine)
		}
	}

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { a.monitor.run(ctx, changed) })
	for informer, handle := range map[cache.SharedIndexInformer]func(metav1.Object){engines: engineChanged, taken: backupChanged} {
		if _, err := informer.AddEventHandler(informing.OnChange(handle)); err != nil {
			klog.ErrorS(err, "Cannot watch PostgreSQL clusters; polling them only")
			return
		}
		running.Go(func() { informer.RunWithContext(ctx) })
	}
}

func (a *adapter) Observe(ctx context.Context, instance protocol.Instance) (protocol.Engine, []protocol.Note) {
	o, err := a.read(ctx, instance)
	if errors.Is(err, errEngineMissing) {
		return family.Unavailable(protocol.ReasonEngineMissing), nil
	} else if err != nil {
		return family.Unavailable(protocol.ReasonReadFailed), []protocol.Note{protocol.NewNote(protocol.SourceEngine, "read", err.Error())}
	}
	reading, failures := a.monitor.read(ctx, o.metricsAddresses(), o.smallestVolume())
	reading.commits = a.monitor.commitsOf(o.UID)
	reading.recoverableTo = reading.commits.add(reading)
	a.monitor.follow(instance.UID, reading)
	o.samples = reading.samples
	engine, notes := o.assess()
	// Until the hub learns of an upgrade's end, it would take the new version's commits for part of the old archive.
	if engine.Upgrade.Stage != protocol.UpgradeConverting {
		engine.RecoverableTo = reading.recoverableTo
	}
	if err := failures[metricsAddress(o.primary())]; err != nil {
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, "primary", err.Error()))
	}
	return engine, notes
}

// read returns an observation that still lacks its samples.
func (a *adapter) read(ctx context.Context, instance protocol.Instance) (o observation, err error) {
	c, err := a.cluster(ctx, instance)
	if err != nil {
		return o, err
	}
	if o.workload, err = a.readWorkload(ctx, c); err != nil {
		return o, err
	}
	if o.archive, err = a.readArchive(ctx, instance); err != nil {
		return o, err
	}
	if o.workerLost, err = a.readLostWorkers(ctx, o.workload); err != nil {
		return o, err
	}
	if o.database, err = a.readDatabase(ctx, c); err != nil {
		return o, err
	}
	o.service = protocol.Passed()
	if _, err = a.kube.CoreV1().Services(c.Namespace).Get(ctx, c.Name+readWrite.ServiceSuffix, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		o.service = protocol.Failed(protocol.ReasonServiceMissing)
	}
	return o, apiresult.IgnoreNotFound(err)
}

var errEngineMissing = &family.Problem{Reason: protocol.ReasonEngineMissing}

func (a *adapter) cluster(ctx context.Context, instance protocol.Instance) (*cluster, error) {
	c, err := decode[cluster](a.client.Resource(clusters).Namespace(instance.Namespace).Get(ctx, instance.EngineName(), metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		return nil, errEngineMissing
	} else if err == nil {
		a.markInstalled()
	}
	return c, err
}

func (a *adapter) apply(ctx context.Context, kind schema.GroupVersionResource, o metav1.Object) error {
	_, err := a.applyAndRead(ctx, kind, o)
	return err
}

func (a *adapter) applyCluster(ctx context.Context, c *cluster) (*cluster, error) {
	return decode[cluster](a.applyAndRead(ctx, clusters, c))
}

func (a *adapter) applyAndRead(ctx context.Context, kind schema.GroupVersionResource, o metav1.Object) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	stored, err := a.client.Resource(kind).Namespace(o.GetNamespace()).Patch(ctx, o.GetName(), types.ApplyPatchType, data,
		metav1.PatchOptions{FieldManager: family.FieldManager, Force: new(true)})
	return stored, family.WriteProblem(err)
}

// annotate fails if the Cluster has changed since it was read. The annotations outlast every later apply.
func (a *adapter) annotate(ctx context.Context, c *cluster, annotations map[string]string) (*cluster, error) {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: c.ResourceVersion, Annotations: annotations}})
	if err != nil {
		return nil, err
	}
	stored, err := a.client.Resource(clusters).Namespace(c.Namespace).Patch(ctx, c.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: family.FieldManager})
	return decode[cluster](stored, family.WriteProblem(err))
}

func create[T cluster | backup](ctx context.Context, client dynamic.ResourceInterface, o *T, dryRun ...string) (*T, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, err
	}
	options := metav1.CreateOptions{FieldManager: family.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun}
	return decode[T](client.Create(ctx, &unstructured.Unstructured{Object: content}, options))
}

func decode[T cluster | backup | database](u *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	var o T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &o); err != nil {
		return nil, fmt.Errorf("read the %s: %w", u.GetKind(), err)
	}
	return &o, nil
}
