package signing

import (
	"context"
	"crypto/ed25519"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

func newPEM(t *testing.T) ([]byte, ed25519.PrivateKey) {
	data, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	keys, err := parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return data["initial.pem"], keys.Active
}

func TestEveryKeyIsPublishedAndTheNamedOneSigns(t *testing.T) {
	oldPEM, _ := newPEM(t)
	nextPEM, next := newPEM(t)
	for _, active := range []string{"next", "next\n", "next.pem"} {
		keys, err := parse(map[string][]byte{"active": []byte(active), "old.pem": oldPEM, "next.pem": nextPEM})
		if err != nil || !next.Equal(keys.Active) || len(keys.Published) != 2 {
			t.Errorf("active %q: %d published, error %v", active, len(keys.Published), err)
		}
	}
}

func TestABadSecretIsExplained(t *testing.T) {
	key, _ := newPEM(t)
	for want, data := range map[string]map[string][]byte{
		"does not name one of the keys": {"active": []byte("gone"), "a.pem": key},
		"openssl genpkey":               {"active": []byte("a"), "a.pem": key, "b.pem": []byte("text")},
		`"b.key" is neither`:            {"active": []byte("a"), "a.pem": key, "b.key": key},
	} {
		if _, err := parse(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABadEditKeepsTheLastGoodKeys(t *testing.T) {
	pem, key := newPEM(t)
	keyring := NewKeyring(nil)
	keyring.adopt(map[string][]byte{"active": []byte("a"), "a.pem": pem})
	keyring.adopt(map[string][]byte{"active": []byte("a")})
	if keys, _ := keyring.Current(); !key.Equal(keys.Active) {
		t.Error("the key was lost")
	}
}

// racingSecrets holds every create until all replicas have found the Secret absent.
type racingSecrets struct {
	typedcorev1.SecretInterface
	arrived *sync.WaitGroup
}

func (r racingSecrets) Create(ctx context.Context, s *corev1.Secret, o metav1.CreateOptions) (*corev1.Secret, error) {
	r.arrived.Done()
	r.arrived.Wait()
	return r.SecretInterface.Create(ctx, s, o)
}

func awaitKey(t *testing.T, keyring *Keyring) ed25519.PrivateKey {
	go keyring.Run(t.Context())
	for {
		keys, changed := keyring.Current()
		if keys.Active != nil {
			return keys.Active
		}
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Error("no key was loaded")
			return nil
		}
	}
}

func TestReplicasThatStartTogetherAgreeOnOneKey(t *testing.T) {
	secrets := racingSecrets{fake.NewClientset().CoreV1().Secrets("hub"), &sync.WaitGroup{}}
	secrets.arrived.Add(2)
	other := make(chan ed25519.PrivateKey)
	go func() { other <- awaitKey(t, NewKeyring(secrets)) }()
	if !awaitKey(t, NewKeyring(secrets)).Equal(<-other) {
		t.Error("the replicas sign with different keys")
	}
}

func TestADeletedSecretComesBackWithTheSameKeys(t *testing.T) {
	client := fake.NewClientset()
	secrets := client.CoreV1().Secrets("hub")
	key := awaitKey(t, NewKeyring(secrets))
	poll := func(done func() bool) {
		err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
		if err != nil {
			t.Fatal(err)
		}
	}
	// The fake's watch does not replay, so it must be open before the deletion.
	poll(func() bool { actions := client.Actions(); return actions[len(actions)-1].GetVerb() == "watch" })
	if err := secrets.Delete(t.Context(), SecretName, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	poll(func() bool {
		secret, err := secrets.Get(t.Context(), SecretName, metav1.GetOptions{})
		if err != nil {
			return false
		}
		keys, _ := parse(secret.Data)
		return key.Equal(keys.Active)
	})
}
