package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

// privateDataKey holds the private part of a record. The name is stored in tenant clusters.
const privateDataKey = "memo"

// recordFile is a record's ConfigMap. Each write is conditional on the last
// read, so two runners that overlap in a rollout cannot lose a fence.
type recordFile struct {
	configMaps typedcorev1.ConfigMapInterface
	ref        protocol.Ref
	stored     *corev1.ConfigMap // nil if there is none
}

func openRecord(ctx context.Context, configMaps typedcorev1.ConfigMapInterface, uid types.UID) (*recordFile, record, error) {
	f := &recordFile{configMaps: configMaps, ref: protocol.Ref{Kind: protocol.KindStatus, Instance: uid}}
	stored, err := configMaps.Get(ctx, f.ref.Name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return f, record{}, nil
	} else if err != nil {
		return nil, record{}, fmt.Errorf("read the record: %w", err)
	}
	f.stored = stored
	var rec record
	rec.InstanceStatus, err = protocol.ParseInstanceStatus(stored.Data[protocol.PayloadKey])
	if errors.Is(err, protocol.ErrUnsupportedVersion) {
		return nil, record{}, fmt.Errorf("read the record of a newer runner: %w", err)
	}
	if err == nil {
		err = json.Unmarshal([]byte(stored.Data[privateDataKey]), &rec.private)
	}
	if err != nil {
		// Whoever damaged the record could as well have deleted it.
		klog.ErrorS(err, "Rebuilding a damaged record from the instruction", "instance", uid)
		return f, record{}, nil
	}
	return f, rec, nil
}

func (f *recordFile) save(ctx context.Context, rec record) error {
	encoded, err := json.Marshal(rec.private)
	if err != nil {
		return err
	}
	next := f.ref.ConfigMap(protocol.Encode(rec.InstanceStatus))
	next.Data[privateDataKey] = string(encoded)
	switch {
	case f.stored == nil:
		next, err = f.configMaps.Create(ctx, next, metav1.CreateOptions{})
	case maps.Equal(f.stored.Data, next.Data) && f.stored.Labels[protocol.KindLabel] == string(protocol.KindStatus):
		return nil
	default:
		next.ResourceVersion = f.stored.ResourceVersion
		next, err = f.configMaps.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the record: %w", err)
	}
	f.stored = next
	return nil
}

func (f *recordFile) remove(ctx context.Context) error {
	if f.stored == nil {
		return nil
	}
	return f.configMaps.Delete(ctx, f.ref.Name(), *metav1.NewRVDeletionPrecondition(f.stored.ResourceVersion))
}
