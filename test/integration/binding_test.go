package integration

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const consumerNamespace = "shop"

func (p *project) bind(t *testing.T, name, service, role, namespace string) {
	t.Helper()
	_, err := p.admin.hub.ServiceBindings(p.name).Create(t.Context(), &v1alpha1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ServiceBindingSpec{
			ServiceRef: v1alpha1.NameReference{Name: service}, Role: role, Consumer: v1alpha1.BindingConsumer{Namespace: namespace},
		},
	}, metav1.CreateOptions{})
	check(t, err)
}

func (p *project) awaitBinding(t *testing.T, name, reason string, version int64) {
	t.Helper()
	eventually(t, "the binding "+name+" has "+reason, func() error {
		b, err := p.admin.hub.ServiceBindings(p.name).Get(t.Context(), name, metav1.GetOptions{})
		status := either(reason == v1alpha1.ReasonCredentialDelivered, metav1.ConditionTrue, metav1.ConditionFalse)
		return cmp.Or(err, hasCondition(b.Status.Conditions, v1alpha1.ConditionReady, status, reason), expectEqual(version, b.Status.CredentialVersion))
	})
}

// secretTexts returns the content of a Secret.
func (c clients) secretTexts(t *testing.T, namespace, name string) map[string]string {
	t.Helper()
	secret, err := c.kube.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	texts := map[string]string{}
	for key, value := range secret.Data {
		texts[key] = string(value)
	}
	return texts
}

// hubEverWrote searches the hub's log and the files of its etcd, which also hold what was overwritten.
func (e *env) hubEverWrote(t *testing.T, texts ...string) (found []string) {
	t.Helper()
	search := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, text := range texts {
			if bytes.Contains(content, []byte(text)) || bytes.Contains(content, base64.StdEncoding.AppendEncode(nil, []byte(text))) {
				found = append(found, text+" in "+path)
			}
		}
		if os.IsNotExist(err) {
			return nil // etcd renames its temporary files
		}
		return err
	}
	check(t, cmp.Or(filepath.WalkDir(filepath.Join(e.Dir(), "state", "hub"), search), filepath.WalkDir(e.Hubs()[0].Spec().Log, search)))
	return found
}

func TestABindingDeliversCredentialsThatTheHubNeverStores(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	c := p.activeCluster(t, "db")
	secrets := c.tenant.kube.CoreV1().Secrets(consumerNamespace)
	awaitRemoved := func(name string) {
		eventually(t, "the Secret "+name+" is removed", func() error {
			_, err := secrets.Get(t.Context(), name, metav1.GetOptions{})
			return expectEqual(true, apierrors.IsNotFound(err))
		})
	}

	// A binding may come before both its service and its namespace.
	p.bind(t, "owner", "orders", v1alpha1.RoleOwner, consumerNamespace)
	p.awaitBinding(t, "owner", v1alpha1.ReasonCredentialPending, 0)
	service := p.readyService(t, "orders", "db")
	theirs := kube.Core("Secret").New(consumerNamespace, "theirs", kube.Fields{"stringData": kube.Fields{"password": "mine"}})
	check(t, c.tenant.objects.Ensure(t.Context(), kube.Core("Namespace").New("", consumerNamespace, nil), theirs))
	p.bind(t, "reader", "orders", v1alpha1.RoleReadonly, consumerNamespace)
	p.bind(t, "theirs", "orders", v1alpha1.RoleOwner, consumerNamespace)
	p.bind(t, "inside", "orders", v1alpha1.RoleOwner, service.Status.InstanceNamespace)
	p.bind(t, "system", "orders", v1alpha1.RoleOwner, metav1.NamespaceSystem)
	p.bind(t, "root", "orders", "superuser", consumerNamespace)
	p.awaitBinding(t, "owner", v1alpha1.ReasonCredentialDelivered, 1)
	p.awaitBinding(t, "reader", v1alpha1.ReasonCredentialDelivered, 1)
	p.awaitBinding(t, "theirs", v1alpha1.ReasonSecretConflict, 0)
	p.awaitBinding(t, "inside", v1alpha1.ReasonConsumerNamespaceRejected, 0)
	p.awaitBinding(t, "system", v1alpha1.ReasonConsumerNamespaceRejected, 0)
	p.awaitBinding(t, "root", v1alpha1.ReasonParameterSchemaRejected, 0)

	owner, reader := c.tenant.secretTexts(t, consumerNamespace, "owner"), c.tenant.secretTexts(t, consumerNamespace, "reader")
	host := "orders-rw." + service.Status.InstanceNamespace + ".svc"
	want := map[string]string{
		"host": host, "port": "5432", "dbname": "app", "username": "app", "sslmode": "verify-full",
		"password": c.tenant.secretTexts(t, service.Status.InstanceNamespace, "orders-app")[corev1.BasicAuthPasswordKey],
		"ca.crt":   c.tenant.secretTexts(t, service.Status.InstanceNamespace, "orders-ca")["ca.crt"],
		"uri":      "postgresql://app:" + owner["password"] + "@" + host + ":5432/app?sslmode=verify-full",
	}
	check(t, expectEqual(want, owner))
	if reader["username"] != "readonly" || reader["password"] == owner["password"] {
		t.Errorf("the read-only binding logs in as %s", reader["username"])
	}

	// The Secret keeps the password that works until the engine has taken the next.
	resume := c.pauseEngine(t)
	rotation := p.starts(t, newOperation(service, v1alpha1.OperationRotateCredentials, nil))
	eventually(t, "the engine is offered another password", func() error {
		return expectEqual(false, c.tenant.secretTexts(t, service.Status.InstanceNamespace, "orders-app")["password"] == owner["password"])
	})
	check(t, expectEqual(owner, c.tenant.secretTexts(t, consumerNamespace, "owner")))
	resume()
	p.awaitOperation(t, rotation, v1alpha1.OperationSucceeded, v1alpha1.ReasonCompleted)
	p.awaitBinding(t, "owner", v1alpha1.ReasonCredentialDelivered, 2)
	rotated := c.tenant.secretTexts(t, consumerNamespace, "owner")["password"]
	if rotated == owner["password"] || c.tenant.secretTexts(t, consumerNamespace, "reader")["password"] != reader["password"] {
		t.Error("the rotation must change the owner's password, and no other")
	}

	check(t, p.admin.hub.ServiceBindings(p.name).Delete(t.Context(), "reader", metav1.DeleteOptions{}))
	awaitRemoved("reader")
	// A restore takes the bucket's keys through the hub a second way.
	p.succeeds(t, newRestore(p.backUp(t, service), "copy"))
	p.deleteUnder(t, "orders", v1alpha1.DeletionDelete)
	p.awaitServiceRemoved(t, "orders")
	awaitRemoved("owner")
	check(t, expectEqual(map[string]string{"password": "mine"}, c.tenant.secretTexts(t, consumerNamespace, "theirs")))
	p.awaitBinding(t, "owner", v1alpha1.ReasonCredentialPending, 0)
	p.createService(t, p.newService("orders", "db"))
	p.awaitBinding(t, "owner", v1alpha1.ReasonServiceIdentityChanged, 0)

	if len(p.env.hubEverWrote(t, host)) == 0 {
		t.Error("the search misses the service's host, so it proves nothing")
	}
	bucket := p.admin.secretTexts(t, p.name, "db-backups")
	if found := p.env.hubEverWrote(t, owner["password"], reader["password"], rotated, bucket["AWS_ACCESS_KEY_ID"], bucket["AWS_SECRET_ACCESS_KEY"]); found != nil {
		t.Errorf("the hub wrote credentials: %q", found)
	}
}
