package postgresql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/informing"
	"github.com/servicehub/servicehub/internal/protocol"
)

type adapter struct {
	client dynamic.Interface
	core   typedcorev1.CoreV1Interface
	batch  typedbatchv1.JobsGetter
}

func newAdapter(config *rest.Config) (family.Adapter, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	batch, err := typedbatchv1.NewForConfig(config)
	return &adapter{client: client, core: core, batch: batch}, err
}

func (*adapter) Version() int32 { return 1 }

func (a *adapter) Watch(ctx context.Context, changed func(types.UID)) {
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
	for informer, handle := range map[cache.SharedIndexInformer]func(metav1.Object){engines: engineChanged, taken: backupChanged} {
		if _, err := informer.AddEventHandler(informing.OnChange(handle)); err != nil {
			klog.ErrorS(err, "Cannot watch PostgreSQL clusters; polling them only")
			return
		}
		running.Go(func() { informer.RunWithContext(ctx) })
	}
}

func (a *adapter) ProbeAdmission(ctx context.Context) error {
	probe := cluster{TypeMeta: typeMeta("Cluster"), ObjectMeta: metav1.ObjectMeta{Name: "admission-probe", Namespace: protocol.Namespace}}
	probe.Spec.Instances, probe.Spec.Storage.Size = 1, "1Gi"
	admitted, err := create(ctx, a.client.Resource(clusters).Namespace(probe.Namespace), &probe, metav1.DryRunAll)
	if err != nil {
		return family.WriteProblem(err)
	}
	// A dry run also succeeds when no webhook is registered at all.
	if admitted.Spec.Affinity.PodAntiAffinityType == "" {
		return &family.Problem{Reason: protocol.ReasonWebhookMissing, Detail: "the reply lacks the defaults that the operator's webhook sets"}
	}
	return nil
}

func (a *adapter) Apply(ctx context.Context, instruction protocol.Instruction, mayCreate bool) error {
	instance := instruction.Instance
	desired, err := renderCluster(instruction)
	if err != nil {
		return err
	}
	if !mayCreate {
		existing, err := a.cluster(ctx, instance)
		if err != nil {
			return err
		}
		// With a UID, an apply fails instead of creating what has just been deleted.
		desired.UID = existing.UID
		// A volume that was grown by hand cannot shrink, and the operator would
		// refuse every revision that asked for it.
		if size, err := resource.ParseQuantity(existing.Spec.Storage.Size); err == nil && size.Cmp(instruction.Size.Storage) > 0 {
			desired.Spec.Storage.Size = existing.Spec.Storage.Size
		}
	}
	if err := a.applyPasswords(ctx, instruction, desired); err != nil {
		return err
	}
	if err := a.applyPluginStores(ctx, instruction); err != nil {
		return err
	}
	if err := a.markKeys(ctx, desired); err != nil {
		return err
	}
	if err := a.apply(ctx, clusters, desired); err != nil {
		return err
	}
	if err := a.applyBackups(ctx, instruction, desired); err != nil {
		return err
	}
	if instruction.Backup != nil && instruction.Backup.Schedule != "" {
		return a.apply(ctx, scheduledBackups, renderSchedule(instance, instruction.Backup.Schedule).of(desired))
	}
	err = a.client.Resource(scheduledBackups).Namespace(instance.Namespace).Delete(ctx, instance.EngineName(), metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return family.WriteProblem(err)
}

func (a *adapter) Observe(ctx context.Context, instance protocol.Instance) (protocol.Engine, []protocol.Note) {
	c, err := a.cluster(ctx, instance)
	if errors.Is(err, errEngineMissing) {
		return family.Unavailable(protocol.ReasonEngineMissing), nil
	} else if err != nil {
		return family.Unavailable(protocol.ReasonReadFailed), []protocol.Note{protocol.NewNote(protocol.SourceEngine, "read", err.Error())}
	}
	service := protocol.Passed()
	if _, err := a.core.Services(instance.Namespace).Get(ctx, c.Name+readWrite.ServiceSuffix, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		service = protocol.Failed(protocol.ReasonServiceMissing)
	} else if err != nil {
		service = protocol.Failed(protocol.ReasonReadFailed)
	}
	engine, notes := assess(c, service)
	if err := a.checkEffects(ctx, c, &engine); err != nil {
		engine.Ready = protocol.Failed(protocol.ReasonReadFailed)
		notes = append(notes, protocol.NewNote(protocol.SourceEngine, "read", err.Error()))
	}
	return engine, notes
}

func (a *adapter) FinalBackup(ctx context.Context, instance protocol.Instance, sequence int64) (string, error) {
	client, desired := a.client.Resource(backups).Namespace(instance.Namespace), renderSingleBackup(instance, protocol.FinalBackup(sequence))
	b, err := decode[backup](client.Get(ctx, desired.Name, metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		var c *cluster
		if c, err = a.cluster(ctx, instance); err != nil {
			return "", err
		}
		if !c.archives() {
			return "", &family.Problem{Reason: protocol.ReasonFinalBackupUnavailable, Detail: "the cluster has no object store"}
		}
		b, err = create(ctx, client, desired.of(c))
		err = family.WriteProblem(err)
	}
	if err != nil {
		return "", err
	}
	switch status := b.Status; {
	case status.Phase == "completed" && status.BackupID != "":
		return status.BackupID, nil
	case status.Phase == "failed" || status.Phase == "invalid backup definition":
		return "", &family.Problem{Reason: protocol.ReasonFinalBackupFailed, Detail: status.Error}
	default:
		return "", &family.Problem{Reason: protocol.ReasonFinalBackupRunning, Detail: status.Error}
	}
}

var errEngineMissing = &family.Problem{Reason: protocol.ReasonEngineMissing}

func (a *adapter) cluster(ctx context.Context, instance protocol.Instance) (*cluster, error) {
	c, err := decode[cluster](a.client.Resource(clusters).Namespace(instance.Namespace).Get(ctx, instance.EngineName(), metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		return nil, errEngineMissing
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
