package cnpg

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

const (
	defaultImage = "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie"
	port         = 5432
)

var imageMajor = regexp.MustCompile(`:(\d+)[^:/]*(@.*)?$`)

// reconcileCluster makes a Cluster healthy at once. Its writes are idempotent:
// the API server drops a patch that changes nothing.
func (o *Operator) reconcileCluster(ctx context.Context, cluster *kube.Object) error {
	secrets, err := secretsOf(cluster)
	if err != nil {
		return err
	}
	if err := o.client.Ensure(ctx, append(secrets, servicesOf(cluster)...)...); err != nil {
		return err
	}
	instances := instancesOf(cluster)
	for _, instance := range instances {
		if err := o.provideVolume(ctx, cluster, instance); err != nil {
			return err
		}
	}
	if err := o.removeVolumes(ctx, cluster, instances); err != nil {
		return err
	}
	passwords, err := o.takePasswords(ctx, cluster)
	if err != nil {
		return err
	}
	name := cluster.GetName()
	return o.client.SetStatus(ctx, cluster, kube.Fields{
		"phase":              "Cluster in healthy state",
		"phaseReason":        nil,
		"instances":          len(instances),
		"readyInstances":     len(instances),
		"instanceNames":      instances,
		"healthyPVC":         instances,
		"currentPrimary":     instances[0],
		"targetPrimary":      instances[0],
		"timelineID":         1,
		"image":              imageOf(cluster),
		"pgDataImageInfo":    kube.Fields{"image": imageOf(cluster), "majorVersion": majorOf(cluster)},
		"writeService":       name + "-rw",
		"readService":        name + "-r",
		"certificates":       kube.Fields{"serverCASecret": name + "-ca"},
		"managedRolesStatus": kube.Fields{"passwordStatus": passwords},
		"conditions":         o.conditionsOf(cluster),
	})
}

func imageOf(cluster *kube.Object) string {
	return cmp.Or(kube.String(cluster, "spec", "imageName"), defaultImage)
}

// majorOf returns 0 for an image whose tag does not start with a version.
func majorOf(cluster *kube.Object) int {
	match := imageMajor.FindStringSubmatch(imageOf(cluster))
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	return major
}

func instancesOf(cluster *kube.Object) []string {
	count, _, _ := unstructured.NestedInt64(cluster.Object, "spec", "instances")
	var names []string
	for i := range max(count, 1) {
		names = append(names, fmt.Sprintf("%s-%d", cluster.GetName(), i+1))
	}
	return names
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func childOf(cluster *kube.Object, kind, name string, fields kube.Fields) *kube.Object {
	child := kube.Core(kind).New(cluster.GetNamespace(), name, fields)
	child.SetLabels(map[string]string{"cnpg.io/cluster": cluster.GetName()})
	return kube.ControlledBy(cluster, child)
}

func secretsOf(cluster *kube.Object) ([]*kube.Object, error) {
	name := cluster.GetName()
	authority, err := pki.NewAuthority(name)
	if err != nil {
		return nil, err
	}
	secrets := []*kube.Object{childOf(cluster, "Secret", name+"-ca", kube.Fields{
		"data": kube.Fields{"ca.crt": authority.Cert, "ca.key": authority.Key},
	})}
	bootstrap := func(path ...string) string {
		return cmp.Or(
			kube.String(cluster, append([]string{"spec", "bootstrap", "initdb"}, path...)...),
			kube.String(cluster, append([]string{"spec", "bootstrap", "recovery"}, path...)...))
	}
	if bootstrap("secret", "name") != "" {
		return secrets, nil
	}
	database := cmp.Or(bootstrap("database"), "app")
	user, password, host := cmp.Or(bootstrap("owner"), database), rand.Text(), name+"-rw"
	return append(secrets, childOf(cluster, "Secret", name+"-app", kube.Fields{
		"type": "kubernetes.io/basic-auth",
		"stringData": kube.Fields{
			"username": user, "user": user, "password": password,
			"dbname": database, "host": host, "port": strconv.Itoa(port),
			"pgpass": fmt.Sprintf("%s:%d:%s:%s:%s\n", host, port, database, user, password),
			"uri":    fmt.Sprintf("postgresql://%s:%s@%s.%s:%d/%s", user, password, host, cluster.GetNamespace(), port, database),
		},
	})), nil
}

func servicesOf(cluster *kube.Object) []*kube.Object {
	var services []*kube.Object
	for suffix, role := range map[string]string{"-rw": "primary", "-ro": "replica", "-r": ""} {
		selector := kube.Fields{"cnpg.io/cluster": cluster.GetName()}
		if role != "" {
			selector["cnpg.io/instanceRole"] = role
		}
		services = append(services, childOf(cluster, "Service", cluster.GetName()+suffix, kube.Fields{
			"spec": kube.Fields{"selector": selector, "ports": []kube.Fields{{"name": "postgres", "port": port}}},
		}))
	}
	return services
}

// provideVolume also plays the storage driver, which binds and grows the claim.
func (o *Operator) provideVolume(ctx context.Context, cluster *kube.Object, instance string) error {
	size := kube.Fields{"storage": cmp.Or(kube.String(cluster, "spec", "storage", "size"), "1Gi")}
	claim := childOf(cluster, "PersistentVolumeClaim", instance, kube.Fields{"spec": kube.Fields{
		"accessModes":      []string{"ReadWriteOnce"},
		"storageClassName": cmp.Or(kube.String(cluster, "spec", "storage", "storageClass"), "standard"),
		"resources":        kube.Fields{"requests": size},
	}})
	if err := o.client.Apply(ctx, claim); err != nil {
		return err
	}
	return o.client.SetStatus(ctx, claim, kube.Fields{"phase": "Bound", "capacity": size})
}
