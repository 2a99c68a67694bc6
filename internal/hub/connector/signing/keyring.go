package signing

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	retryInterval  = time.Second
	requestTimeout = 30 * time.Second
	watchTimeout   = 5 * time.Minute
)

// Keyring follows the signing Secret. It needs get, watch and create on it.
type Keyring struct {
	secrets typedcorev1.SecretInterface

	mu      sync.Mutex
	data    map[string][]byte // the last valid content of the Secret
	keys    Keys
	changed chan struct{}
}

// NewKeyring takes the client for the hub namespace's Secrets. The keyring is
// empty until Run has read the Secret.
func NewKeyring(secrets typedcorev1.SecretInterface) *Keyring {
	return &Keyring{secrets: secrets, changed: make(chan struct{})}
}

// Current returns the keys, and a channel that closes when they are replaced.
func (k *Keyring) Current() (Keys, <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys, k.changed
}

// Run creates the Secret if it is absent and follows it until ctx ends. It
// retries every failure, and keeps the last valid keys meanwhile.
func (k *Keyring) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.follow(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot follow the signing keys", "secret", SecretName)
		}
	}, retryInterval)
}

func (k *Keyring) follow(ctx context.Context) error {
	secret, err := k.getOrCreate(ctx)
	if err != nil {
		return err
	}
	k.adopt(secret.Data)

	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	// Without a resource version the watch starts with the Secret's current
	// state. An old Secret's own version would have been compacted away.
	events, err := k.secrets.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", SecretName).String(),
	})
	if err != nil {
		return fmt.Errorf("watch: %w", err)
	}
	defer events.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-events.ResultChan():
			secret, ok := event.Object.(*corev1.Secret)
			if !ok || event.Type == watch.Deleted {
				return nil
			}
			k.adopt(secret.Data)
		}
	}
}

// getOrCreate is safe when replicas race: the one whose create fails reads the other's key. A deleted
// Secret is recreated with the keys that the runners already trust.
func (k *Keyring) getOrCreate(ctx context.Context) (*corev1.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := k.secrets.Get(ctx, SecretName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return secret, err
	}
	k.mu.Lock()
	data := k.data
	k.mu.Unlock()
	if data == nil {
		if data, err = generate(); err != nil {
			return nil, fmt.Errorf("generate a key: %w", err)
		}
	}
	secret, err = k.secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName}, Data: data}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return k.secrets.Get(ctx, SecretName, metav1.GetOptions{})
	}
	return secret, err
}

func (k *Keyring) adopt(data map[string][]byte) {
	keys, err := parse(data)
	if err != nil {
		klog.ErrorS(err, "Ignoring the signing Secret until it is valid", "secret", SecretName)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if maps.EqualFunc(k.data, data, bytes.Equal) {
		return
	}
	klog.InfoS("Loaded the signing keys", "active", protocol.KeyID(protocol.PublicKey(keys.Active)), "published", len(keys.Published))
	k.data, k.keys = data, keys
	close(k.changed)
	k.changed = make(chan struct{})
}
