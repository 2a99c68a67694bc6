package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

const (
	projectLabel = "kube-dc.com/project"
	// provisionedAnnotation marks a Project that has its roles and bucket. Its value is the namespace's UID,
	// so that a namespace made from a copied manifest is provisioned too.
	provisionedAnnotation = "sandbox.kube-dc.com/furnished"
	bucketClaim           = "db-backups"
)

// AddProject creates a Project, and returns once its contexts work.
func (s *Sandbox) AddProject(ctx context.Context, name string) error {
	namespace := kube.Core("Namespace").New("", name, nil)
	namespace.SetLabels(map[string]string{projectLabel: ""})
	if err := s.management.Ensure(ctx, namespace); err != nil {
		return err
	}
	return kube.Until(ctx, func() error {
		current, err := s.management.Get(ctx, kube.Core("Namespace"), "", name)
		if err == nil && !isProvisioned(current) {
			return fmt.Errorf("namespace %s is not yet a provisioned Project", name)
		}
		return err
	})
}

func isProvisioned(namespace *kube.Object) bool {
	return namespace.GetAnnotations()[provisionedAnnotation] == string(namespace.GetUID())
}

func (s *Sandbox) reconcileProject(ctx context.Context, name cache.ObjectName, namespace *kube.Object) error {
	project := name.Name
	if namespace == nil {
		var contexts []string
		for _, role := range Roles {
			contexts = append(contexts, role.Context(project))
		}
		return s.kubeconfig.remove(contexts...)
	}
	if _, isProject := namespace.GetLabels()[projectLabel]; !isProject || namespace.GetDeletionTimestamp() != nil {
		return nil
	}
	if err := s.addProjectContexts(project); err != nil || isProvisioned(namespace) {
		return err
	}
	for _, role := range Roles {
		if err := s.management.Ensure(ctx, role.objects(project)...); err != nil {
			return err
		}
	}
	if err := s.provideBucket(ctx, project); err != nil {
		return err
	}
	return s.management.Annotate(ctx, namespace, provisionedAnnotation, string(namespace.GetUID()))
}

func (s *Sandbox) addProjectContexts(project string) (err error) {
	contexts := map[string]*rest.Config{}
	for _, role := range Roles {
		name := role.Context(project)
		if contexts[name], err = s.UserConfig(name, role.group(project)); err != nil {
			return err
		}
	}
	return s.kubeconfig.set(project, contexts)
}

func bucketOf(project string) string { return project + "-" + bucketClaim }

func (s *Sandbox) provideBucket(ctx context.Context, project string) error {
	bucket := bucketOf(project)
	if err := s.management.Ensure(ctx, crds.BucketClaim.New(project, bucketClaim, kube.Fields{
		"spec": kube.Fields{"storageClassName": "ceph-bucket", "bucketName": bucket},
	})); err != nil {
		return err
	}
	claim, err := s.management.Get(ctx, crds.BucketClaim, project, bucketClaim)
	if err != nil {
		return err
	}
	location := kube.Core("ConfigMap").New(project, bucketClaim, kube.Fields{"data": kube.Fields{
		"BUCKET_NAME": bucket, "BUCKET_HOST": "rgw.rook-ceph.svc", "BUCKET_PORT": "80", "BUCKET_REGION": "", "BUCKET_SUBREGION": "",
	}})
	keys := kube.Core("Secret").New(project, bucketClaim, kube.Fields{"stringData": kube.Fields{
		"AWS_ACCESS_KEY_ID": rand.Text(), "AWS_SECRET_ACCESS_KEY": rand.Text(),
	}})
	if err := s.management.Ensure(ctx, kube.ControlledBy(claim, location), kube.ControlledBy(claim, keys)); err != nil {
		return err
	}
	return s.management.SetStatus(ctx, claim, kube.Fields{"phase": "Bound"})
}
