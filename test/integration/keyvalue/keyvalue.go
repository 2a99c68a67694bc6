// Package keyvalue is a family that exists only in the tests. It shows that a family of another
// shape than PostgreSQL needs no change elsewhere: it has one role, one endpoint, three-part
// versions and backup IDs of its own. Its engine is a Secret that repeats the last revision.
package keyvalue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// Name is the family's, and Role its only role.
	Name = "keyvalue"
	Role = "default"
	// OutageSecret makes the adapter panic for as long as it exists in the namespace default.
	OutageSecret = "keyvalue-outage"
	// EngineSecret is in each instance's namespace, with the revision under the key "revision".
	EngineSecret = "engine"
)

var descriptor = family.Descriptor{
	Name:              Name,
	OperatorNamespace: "keyvalue-system",
	VersionParts:      3,
	Roles:             []family.Role{{Name: Role, SecretSuffix: "-auth"}},
	Endpoints:         []family.Endpoint{{Name: v1alpha1.EndpointReadWrite, Port: 6379}},
	Backups:           family.Backups{Format: "dump", ID: regexp.MustCompile(`^dump-[0-9]{1,9}$`)},
	Advice: family.Advice{
		EngineResource: "secrets", BackupResource: "secrets", PodSelector: "app=keyvalue",
		BackupsWork: "Dumps are being taken.", StoreUnreachable: "Check its egress.", CopyOut: "kv-dump for the key-value store",
	},
}

func init() {
	descriptor.NewAdapter = func(config *rest.Config) (family.Adapter, error) {
		client, err := kubernetes.NewForConfig(config)
		return adapter{client}, err
	}
	family.Register(descriptor)
}

type adapter struct {
	client kubernetes.Interface
}

func (adapter) Version() int32                         { return 1 }
func (adapter) Watch(context.Context, func(types.UID)) {}

func (a adapter) ProbeAdmission(ctx context.Context) error {
	_, err := a.client.CoreV1().Secrets(metav1.NamespaceDefault).Get(ctx, OutageSecret, metav1.GetOptions{})
	if err == nil {
		panic("the adapter has a bug")
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (adapter) FindOperator(context.Context) (family.Operator, error) {
	return family.Operator{Owner: protocol.OperatorOfPlatform}, nil
}

func (a adapter) Apply(ctx context.Context, revision protocol.Instruction, mayCreate bool) error {
	last, _, err := a.engine(ctx, revision.Instance)
	if err != nil && (!mayCreate || !apierrors.IsNotFound(err)) {
		return err
	}
	// A backup stays after its request has gone.
	revision.BackupRequests = slices.Concat(last.BackupRequests, slices.DeleteFunc(slices.Clone(revision.BackupRequests),
		func(uid types.UID) bool { return slices.Contains(last.BackupRequests, uid) }))
	encoded, err := json.Marshal(revision)
	if err != nil {
		return err
	}
	engine := applycorev1.Secret(EngineSecret, revision.Instance.Namespace).WithData(map[string][]byte{"revision": encoded})
	_, err = a.client.CoreV1().Secrets(revision.Instance.Namespace).Apply(ctx, engine, metav1.ApplyOptions{FieldManager: family.FieldManager})
	return err
}

func (a adapter) engine(ctx context.Context, instance protocol.Instance) (revision protocol.Instruction, created time.Time, err error) {
	if err := a.ProbeAdmission(ctx); err != nil {
		return revision, created, err
	}
	secret, err := a.client.CoreV1().Secrets(instance.Namespace).Get(ctx, EngineSecret, metav1.GetOptions{})
	if err != nil {
		return revision, created, err
	}
	err = json.Unmarshal(secret.Data["revision"], &revision)
	return revision, secret.CreationTimestamp.Time, err
}

func (a adapter) Observe(ctx context.Context, instance protocol.Instance) (protocol.Engine, []protocol.Note) {
	revision, _, err := a.engine(ctx, instance)
	if err != nil {
		return family.Unavailable(protocol.ReasonReadFailed), nil
	}
	return protocol.Engine{
		Ready: protocol.Passed(), Connectivity: protocol.Passed(), Backup: protocol.Passed(),
		Version: descriptor.ImageVersion(revision.Image), ReadyInstances: revision.Size.Instances,
	}, nil
}

func (adapter) FinalBackup(context.Context, protocol.Instance, int64) (string, error) {
	return "", &family.Problem{Reason: protocol.ReasonFinalBackupUnavailable}
}

func (a adapter) Backups(ctx context.Context, instance protocol.Instance) (backups []protocol.PublishedBackup, err error) {
	revision, created, err := a.engine(ctx, instance)
	for i, operation := range slices.Backward(revision.BackupRequests) {
		backups = append(backups, protocol.PublishedBackup{
			Key: protocol.ManualBackup(operation), Phase: protocol.BackupCompleted, ID: "dump-" + strconv.Itoa(i+1), CompletedAt: created,
		})
	}
	return backups, err
}

func (a adapter) Logins(ctx context.Context, instance protocol.Instance) (map[protocol.Role]family.Login, error) {
	revision, _, err := a.engine(ctx, instance)
	if err != nil {
		return nil, err
	}
	version := max(revision.CredentialVersions[Role], 1)
	return map[protocol.Role]family.Login{Role: {
		Credential: protocol.Credential{Role: Role, Version: version},
		ReadWrite:  map[string][]byte{"host": []byte(descriptor.Endpoints[0].Host(instance)), "password": fmt.Appendf(nil, "password-%d", version)},
	}}, nil
}

// RemoveEngine is never called, because no plan of this family offers RestoreInPlace.
func (adapter) RemoveEngine(context.Context, protocol.Instruction) error {
	return errors.ErrUnsupported
}

func (adapter) DropKeptVolumes(context.Context, protocol.Instance) error {
	return errors.ErrUnsupported
}
