package postgresql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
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

func (*adapter) Version() int32 { return 2 }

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

func (a *adapter) Apply(ctx context.Context, instruction protocol.Instruction, mayCreate bool) error {
	var before workload
	existing, err := a.cluster(ctx, instruction.Instance)
	if err == nil {
		before, err = a.readWorkload(ctx, existing)
	}
	if err != nil && (!mayCreate || !errors.Is(err, errEngineMissing)) {
		return err
	}
	if existing != nil && existing.replacements() > instruction.Replacements {
		return &family.Problem{Reason: protocol.ReasonEngineChanged, Detail: "the revision would make the engine write to the archive of the one that it replaced"}
	}
	desired, err := renderCluster(instruction, existing)
	if err != nil {
		return err
	}
	holdRestarts(desired, before, instruction.Maintenance, time.Now())
	if err := a.applyDependencies(ctx, instruction, desired); err != nil {
		return err
	}
	if existing != nil && existing.Spec.ImageName != desired.Spec.ImageName {
		// The operator refuses an update that changes both the image and a setting.
		settingsOnly := *desired
		settingsOnly.Spec.ImageName = existing.Spec.ImageName
		if err := a.apply(ctx, clusters, &settingsOnly); err != nil {
			return err
		}
	}
	if err := a.apply(ctx, clusters, desired); err != nil {
		return err
	}
	if err := a.applyBackups(ctx, instruction, desired, before); err != nil || existing == nil {
		return err
	}
	return a.unblock(ctx, before, desired)
}

// holdRestarts keeps a new release of the operator, or of its backup plugin, from replacing the pods outside
// the maintenance window. It holds nothing while they have a change of the service's own to take on.
func holdRestarts(desired *cluster, before workload, window *protocol.Window, now time.Time) {
	if window != nil && window.Opens(now).After(now) && !before.lagsBehind(desired) {
		metav1.SetMetaDataAnnotation(&desired.ObjectMeta, "cnpg.io/reconcilePodSpec", "disabled")
	}
}

// applyDependencies writes what the Cluster refers to.
func (a *adapter) applyDependencies(ctx context.Context, instruction protocol.Instruction, desired *cluster) error {
	if err := a.applyPasswords(ctx, instruction, desired); err != nil {
		return err
	}
	secret := applycorev1.Secret(querySecret, desired.Namespace).WithLabels(desired.Labels).WithLabels(map[string]string{reloadLabel: "true"}).
		WithData(map[string][]byte{queryKey: []byte(queries)})
	if _, err := a.kube.CoreV1().Secrets(desired.Namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: family.FieldManager, Force: true}); err != nil {
		return fmt.Errorf("write the monitoring query: %w", err)
	}
	if err := a.applyPluginStores(ctx, instruction); err != nil {
		return err
	}
	return a.markKeys(ctx, desired)
}

func (a *adapter) Observe(ctx context.Context, instance protocol.Instance) (protocol.Engine, []protocol.Note) {
	o, err := a.read(ctx, instance)
	if errors.Is(err, errEngineMissing) {
		return family.Unavailable(protocol.ReasonEngineMissing), nil
	} else if err != nil {
		return family.Unavailable(protocol.ReasonReadFailed), []protocol.Note{protocol.NewNote(protocol.SourceEngine, "read", err.Error())}
	}
	var addresses []string
	for _, pod := range o.instances {
		if address := metricsAddress(&pod); address != "" {
			addresses = append(addresses, address)
		}
	}
	reading, failures := a.monitor.read(ctx, addresses, o.smallestVolume())
	reading.commits = a.monitor.commitsOf(o.UID)
	reading.recoverableTo = reading.commits.add(reading)
	a.monitor.follow(instance.UID, reading)
	o.samples = reading.samples
	engine, notes := o.assess()
	engine.RecoverableTo = reading.recoverableTo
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
	data, err := json.Marshal(o)
	if err != nil {
		return err
	}
	_, err = a.client.Resource(kind).Namespace(o.GetNamespace()).Patch(ctx, o.GetName(), types.ApplyPatchType, data,
		metav1.PatchOptions{FieldManager: family.FieldManager, Force: new(true)})
	return family.WriteProblem(err)
}

func create[T cluster | backup](ctx context.Context, client dynamic.ResourceInterface, o *T, dryRun ...string) (*T, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, err
	}
	options := metav1.CreateOptions{FieldManager: family.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun}
	return decode[T](client.Create(ctx, &unstructured.Unstructured{Object: content}, options))
}

func decode[T cluster | backup](u *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	var o T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &o); err != nil {
		return nil, fmt.Errorf("read the %s: %w", u.GetKind(), err)
	}
	return &o, nil
}
