package cnpg

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/network"
)

// UsedAnnotation on a volume claim says how much of the volume is in use, such as 9Gi.
const UsedAnnotation = "sandbox.kube-dc.com/used"

const (
	clusterLabel  = "cnpg.io/cluster"
	instanceLabel = "cnpg.io/instanceName"
	// restartedAt is an annotation. A pod whose value differs from its Cluster's is replaced.
	restartedAt = "kubectl.kubernetes.io/restartedAt"

	// PortName names the port on which a pod's database listens.
	PortName = "postgresql"

	// These are the reasons for which a pod's container waits.
	pullFailing  = "ImagePullBackOff"
	crashLooping = "CrashLoopBackOff"
)

var (
	podKind   = kube.Core("Pod")
	claimKind = kube.Core("PersistentVolumeClaim")
)

// instance is a pod and its volume claim, which have the same name.
type instance struct {
	pod, claim *kube.Object
	// database is nil if the operator runs none.
	database *database
	// failure is why the database does not run as the Cluster asks.
	failure error
}

func (i instance) ready() bool {
	return kube.Condition(i.pod, string(corev1.PodReady))["status"] == string(corev1.ConditionTrue)
}

// waiting is empty for an instance whose container runs.
func (i instance) waiting() string {
	statuses, _, _ := unstructured.NestedSlice(i.pod.Object, "status", "containerStatuses")
	return kube.String(firstOf(statuses), "state", "waiting", "reason")
}

func firstOf(list []any) *kube.Object {
	if len(list) == 0 {
		return &kube.Object{}
	}
	fields, _ := list[0].(kube.Fields)
	return &kube.Object{Object: fields}
}

func containerOf(pod *kube.Object) *kube.Object {
	containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
	return firstOf(containers)
}

func (i instance) outdated(cluster *kube.Object) bool {
	container := containerOf(i.pod)
	sidecars, _, _ := unstructured.NestedSlice(i.pod.Object, "spec", "initContainers")
	restart, restarts := cluster.GetAnnotations()[restartedAt]
	return restarts && i.pod.GetAnnotations()[restartedAt] != restart ||
		kube.String(container, "image") != imageOf(cluster) || len(sidecars) != len(sidecarsOf(cluster)) ||
		!equality.Semantic.DeepEqual(container.Object["resources"], resourcesOf(cluster))
}

func unpullable(image string) bool {
	registry, _, _ := strings.Cut(image, "/")
	return strings.HasSuffix(registry, ".invalid")
}

func sidecarsOf(cluster *kube.Object) []kube.Fields {
	if plugins, _, _ := unstructured.NestedSlice(cluster.Object, "spec", "plugins"); len(plugins) == 0 {
		return nil
	}
	return []kube.Fields{{"name": "plugin-barman-cloud", "image": "plugin-barman-cloud-sidecar", "restartPolicy": corev1.ContainerRestartPolicyAlways}}
}

func resourcesOf(cluster *kube.Object) kube.Fields {
	resources := kube.Fields{}
	for _, bound := range []string{"requests", "limits"} {
		if amounts, found, _ := unstructured.NestedMap(cluster.Object, "spec", "resources", bound); found {
			resources[bound] = amounts
		}
	}
	return resources
}

// quantity is zero for text that is none.
func quantity(text string) *resource.Quantity {
	parsed, _ := resource.ParseQuantity(text)
	return &parsed
}

func usedBytes(claim *kube.Object) int64 {
	const emptyDatabase = 64 << 20
	return max(quantity(claim.GetAnnotations()[UsedAnnotation]).Value(), emptyDatabase)
}

func requestOf(claim *kube.Object) string {
	return kube.String(claim, "spec", "resources", "requests", "storage")
}

// runInstance makes what is missing of an instance, and runs its database. It leaves an outdated pod or claim to rollOut.
// earlier has the instances before this one, of which the first is the primary.
func (o *Operator) runInstance(ctx context.Context, cluster *kube.Object, name string, earlier []instance) (i instance, err error) {
	if i.claim, err = o.provideVolume(ctx, cluster, name); err != nil {
		return i, err
	}
	if i.database, err = o.provideDatabase(ctx, cluster, i.claim); err != nil {
		return i, err
	}
	if i.pod, err = o.providePod(ctx, cluster, name, i.database); err != nil {
		return i, err
	}
	if role := roleOf(cluster, name); i.pod.GetLabels()[roleLabel] != role {
		if err := o.client.Merge(ctx, i.pod, kube.Fields{"metadata": kube.Fields{"labels": kube.Fields{roleLabel: role}}}); err != nil {
			return i, err
		}
	}
	waiting := i.waiting()
	switch {
	case waiting != "":
		// A kubelet tries again only after minutes, and this one never does.
		return i, nil
	case unpullable(kube.String(containerOf(i.pod), "image")):
		waiting = pullFailing
	case usedBytes(i.claim) >= quantity(requestOf(i.claim)).Value():
		waiting = crashLooping
	}
	switch readyBefore, _, _ := unstructured.NestedInt64(cluster.Object, "status", "readyInstances"); {
	case i.database == nil:
	case waiting != "":
		i.database.Stop()
	case len(earlier) == 0:
		i.failure = o.runDatabase(ctx, cluster, i, nil, int(readyBefore-1))
	case earlier[0].ready():
		i.failure = o.runDatabase(ctx, cluster, i, earlier[0].database, 0)
	}
	state, ready := kube.Fields{"running": kube.Fields{}}, corev1.ConditionTrue
	if waiting != "" {
		state = kube.Fields{"waiting": kube.Fields{"reason": waiting}}
	}
	if waiting != "" || i.database != nil && !i.database.Running() {
		ready = corev1.ConditionFalse
	}
	if waiting == "" && kube.Condition(i.pod, string(corev1.PodReady))["status"] == string(ready) {
		return i, nil
	}
	status := kube.Fields{
		"phase": "Running", "podIP": network.Loopback, "conditions": []any{kube.Fields{"type": string(corev1.PodReady), "status": string(ready)}},
		"containerStatuses": []any{kube.Fields{"name": "postgres", "state": state}},
	}
	i.pod.Object["status"] = status
	return i, o.client.SetStatus(ctx, i.pod, status)
}

// providePod replaces a pod of an earlier run of the sandbox, or of an earlier volume, since nothing listens on its ports.
func (o *Operator) providePod(ctx context.Context, cluster *kube.Object, name string, db *database) (*kube.Object, error) {
	key := cache.NewObjectName(cluster.GetNamespace(), name)
	endpoint, listened, err := o.metricsEndpoint(key, cluster.GetName())
	if err != nil {
		return nil, err
	}
	if !listened || db != nil && !db.hasPod {
		if err := o.remove(ctx, podKind.New(key.Namespace, name, nil)); err != nil {
			return nil, err
		}
	} else if pod, err := o.client.Get(ctx, podKind, key.Namespace, name); !apierrors.IsNotFound(err) {
		return pod, err
	}
	ports := []kube.Fields{{"name": "metrics", "containerPort": netip.MustParseAddrPort(endpoint.Address).Port()}}
	if db != nil {
		ports = append(ports, kube.Fields{"name": PortName, "containerPort": db.Port})
	}
	pod := childOf(cluster, podKind, name, kube.Fields{"spec": kube.Fields{"initContainers": sidecarsOf(cluster), "containers": []kube.Fields{{
		"name": "postgres", "image": imageOf(cluster), "resources": resourcesOf(cluster), "ports": ports,
	}}}})
	if restart, restarted := cluster.GetAnnotations()[restartedAt]; restarted {
		pod.SetAnnotations(map[string]string{restartedAt: restart})
	}
	labels := pod.GetLabels()
	inherited, _, _ := unstructured.NestedStringMap(cluster.Object, "spec", "inheritedMetadata", "labels")
	maps.Copy(labels, inherited)
	labels[instanceLabel], labels[roleLabel] = name, roleOf(cluster, name)
	pod.SetLabels(labels)
	if pod, err = o.client.Of(pod).Create(ctx, pod, metav1.CreateOptions{}); err == nil && db != nil {
		db.Stop()
		db.hasPod = true
	}
	return pod, err
}

// rollOut takes the next step towards the Cluster's spec. It reports whether there was none left.
func (o *Operator) rollOut(ctx context.Context, cluster *kube.Object, instances []instance) (done bool, err error) {
	size := storageField(cluster, "size", "1Gi")
	for _, i := range instances {
		if quantity(requestOf(i.claim)).Cmp(*quantity(size)) < 0 {
			if err := o.client.Merge(ctx, i.claim, kube.Fields{"spec": kube.Fields{"resources": kube.Fields{"requests": kube.Fields{"storage": size}}}}); err != nil {
				return false, err
			}
		}
	}
	// The standbys go first.
	for n, i := range slices.Backward(instances) {
		if n >= instanceCount(cluster) {
			if err := o.remove(ctx, i.claim); err != nil {
				return false, err
			}
		} else if !i.outdated(cluster) {
			continue
		}
		return false, o.remove(ctx, i.pod)
	}
	return true, nil
}

func (o *Operator) remove(ctx context.Context, object *kube.Object) error {
	return apiresult.IgnoreNotFound(o.client.Of(object).Delete(ctx, object.GetName(), metav1.DeleteOptions{}))
}
