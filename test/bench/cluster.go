package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	family = "postgresql"
	plan   = "postgresql-tenant-dev"
)

// cluster is a fake tenant cluster, with the owner chain of a real one.
type cluster struct {
	*tenanttest.Tenant
	runner  runner
	source  *kube.Object
	tls     *tls.Config
	hanging atomic.Bool
	// watched receives the time at which a hub, having verified and listed the cluster, opened its watch.
	watched chan time.Time
}

func projectName(i int) string { return fmt.Sprintf("project-%04d", i) }

func (c *cluster) planeName() string { return v1alpha1.DataPlaneName(c.source.GetUID()) }

func (h *harness) addNamespace(ctx context.Context, name string) (types.UID, error) {
	namespace := kube.Core("Namespace").New("", name, nil)
	namespace.SetLabels(map[string]string{kubedc.LabelProject: ""})
	created, err := h.create(ctx, namespace)
	if err != nil {
		return "", err
	}
	return created.GetUID(), nil
}

func (h *harness) create(ctx context.Context, object *kube.Object) (*kube.Object, error) {
	return h.kube.Of(object).Create(ctx, object, metav1.CreateOptions{})
}

// addProject creates a namespace with a bound bucket claim, so that its services have backups.
func (h *harness) addProject(ctx context.Context, name string) error {
	if _, err := h.addNamespace(ctx, name); err != nil {
		return err
	}
	const bucket = "db-backups"
	claim := crds.BucketClaim.New(name, bucket, nil)
	if err := h.kube.Ensure(ctx, claim,
		kube.Core("ConfigMap").New(name, bucket, kube.Fields{"data": kube.Fields{"BUCKET_NAME": name}}),
		kube.Core("Secret").New(name, bucket, kube.Fields{"stringData": kube.Fields{"AWS_ACCESS_KEY_ID": rand.Text(), "AWS_SECRET_ACCESS_KEY": rand.Text()}}),
	); err != nil {
		return err
	}
	return h.kube.SetStatus(ctx, claim, kube.Fields{"phase": "Bound"})
}

// addCluster returns a cluster that has not consented yet. The caller starts its runner.
func (h *harness) addCluster(ctx context.Context, project, name string) (*cluster, error) {
	c := &cluster{Tenant: tenanttest.New(), watched: make(chan time.Time, 1)}
	c.runner = runner{tenant: c.Tenant, instructed: make(chan time.Time, 1), applied: map[types.UID]string{}}
	c.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if tenanttest.IsWatch(request) {
			signalNow(c.watched)
		}
		return false
	})
	controlPlane := name + "-cp"
	host := controlPlane + "." + project + ".svc"
	kubeconfig, err := c.issueCertificates(host)
	if err != nil {
		return nil, err
	}
	h.tenants.clusters.Store(host+":6443", c)

	if c.source, err = h.create(ctx, sandbox.NewKdcCluster(project, name)); err != nil {
		return nil, err
	}
	capi := crds.CAPICluster.New(project, name, kube.Fields{"spec": kube.Fields{"controlPlaneRef": kube.Fields{
		"apiGroup": crds.KamajiControlPlane.Group, "kind": crds.KamajiControlPlane.Kind, "name": controlPlane,
	}}})
	capi.SetLabels(map[string]string{kubedc.LabelProvider: "sandbox"})
	secret := kube.Core("Secret").New(project, controlPlane+"-admin-kubeconfig", kube.Fields{"data": kube.Fields{"admin.svc": kubeconfig}})
	secret.SetLabels(map[string]string{"kamaji.clastix.io/component": "admin-kubeconfig"})
	owner := c.source
	for _, link := range []*kube.Object{
		capi, crds.KamajiControlPlane.New(project, controlPlane, nil), crds.TenantControlPlane.New(project, controlPlane, nil), secret,
	} {
		if owner, err = h.create(ctx, kube.ControlledBy(owner, link)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// issueCertificates gives the cluster an authority of its own, and returns the admin kubeconfig.
func (c *cluster) issueCertificates(host string) ([]byte, error) {
	authority, err := pki.NewAuthority("kubernetes")
	if err != nil {
		return nil, err
	}
	admin, adminErr := authority.Client("kubernetes-admin", "kubeadm:cluster-admins")
	c.tls, err = authority.ServerConfig(host)
	if err := errors.Join(adminErr, err); err != nil {
		return nil, err
	}
	c.tls.ClientAuth, c.tls.ClientCAs, c.tls.NextProtos = tls.RequireAndVerifyClientCert, authority.Pool(), []string{"h2"}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"tenant": {Server: "https://" + host + ":6443", CertificateAuthorityData: authority.Cert}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"admin": {ClientCertificateData: admin.Cert, ClientKeyData: admin.Key}},
		Contexts:  map[string]*clientcmdapi.Context{"admin": {Cluster: "tenant", AuthInfo: "admin"}},
	})
}

func servicesKind(kind string) kube.Kind {
	return kube.Kind(v1alpha1.SchemeGroupVersion.WithKind(kind))
}

// consent creates the grant and opts the cluster in.
func (h *harness) consent(ctx context.Context, c *cluster) error {
	if _, err := h.create(ctx, servicesKind("ServiceDataPlaneGrant").New(c.source.GetNamespace(), c.source.GetName(), kube.Fields{"spec": kube.Fields{
		"kdcCluster": kube.Fields{"name": c.source.GetName(), "uid": c.source.GetUID()},
		"families":   []string{family},
		"disclosure": "ProjectCredentialsToClusterAdministrators",
	}})); err != nil {
		return err
	}
	return h.kube.Merge(ctx, c.source, kube.Fields{"metadata": kube.Fields{"annotations": kube.Fields{
		v1alpha1.AnnotationDataPlane: v1alpha1.Enabled, v1alpha1.AnnotationFamilies: family,
	}}})
}

func (h *harness) addService(ctx context.Context, c *cluster) error {
	service := servicesKind("ManagedService").New(c.source.GetNamespace(), "", kube.Fields{"spec": kube.Fields{
		"classRef":     kube.Fields{"name": family},
		"planRef":      kube.Fields{"name": plan},
		"placement":    kube.Fields{"mode": "TenantCluster", "clusterRef": kube.Fields{"name": c.source.GetName()}},
		"connectivity": kube.Fields{"classRef": kube.Fields{"name": "tenant-native"}},
	}})
	service.SetGenerateName("db-")
	_, err := h.create(ctx, service)
	return err
}
