package cnpg

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// UpgradeAnnotation on a Cluster makes its major upgrade fail, with the value "fail".
const UpgradeAnnotation = "sandbox.kube-dc.com/major-upgrade"

const (
	phaseMajorUpgrade = "Upgrading Postgres major version"
	jobRoleLabel      = "cnpg.io/jobRole"
	upgradeRole       = "major-upgrade"
)

// upgrades reports whether the Cluster's image is of a higher major version than its data.
func upgrades(cluster *kube.Object) bool {
	data, _, _ := unstructured.NestedInt64(cluster.Object, "status", "pgDataImageInfo", "majorVersion")
	return data > 0 && majorOf(cluster) > int(data)
}

// upgrade converts nothing, since every version runs the same programs here. A job appears only for an upgrade that does not succeed.
func (o *Operator) upgrade(ctx context.Context, cluster *kube.Object, members []string) error {
	if err := o.stopInstances(ctx, cluster, members); err != nil {
		return err
	}
	status := kube.Fields{"phase": phaseMajorUpgrade, "readyInstances": 0, "image": imageOf(cluster), "conditions": o.conditionsOf(cluster)}
	if err := o.client.SetStatus(ctx, cluster, status); err != nil {
		return err
	}
	job, pod := upgradeJob(cluster)
	switch {
	case unpullable(imageOf(cluster)):
		if err := o.client.Ensure(ctx, job, pod); err != nil {
			return err
		}
		return o.client.SetStatus(ctx, pod, kube.Fields{"containerStatuses": []kube.Fields{{"name": upgradeRole, "state": kube.Fields{"waiting": kube.Fields{"reason": pullFailing}}}}})
	case cluster.GetAnnotations()[UpgradeAnnotation] == "fail":
		if err := o.client.Ensure(ctx, job); err != nil {
			return err
		}
		return o.client.SetStatus(ctx, job, kube.Fields{"failed": 1})
	}
	// The standbys are copied anew.
	for _, standby := range members[1:] {
		if err := o.remove(ctx, claimKind.New(cluster.GetNamespace(), standby, nil)); err != nil {
			return err
		}
	}
	return o.client.SetStatus(ctx, cluster, kube.Fields{"pgDataImageInfo": dataImageOf(cluster)})
}

func dataImageOf(cluster *kube.Object) kube.Fields {
	return kube.Fields{"image": imageOf(cluster), "majorVersion": majorOf(cluster)}
}

// endUpgrade removes the job of an upgrade whose image was taken back.
func (o *Operator) endUpgrade(ctx context.Context, cluster *kube.Object) error {
	if kube.String(cluster, "status", "phase") != phaseMajorUpgrade {
		return nil
	}
	job, pod := upgradeJob(cluster)
	if err := o.remove(ctx, pod); err != nil {
		return err
	}
	return apiresult.IgnoreNotFound(o.client.Of(job).Delete(ctx, job.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

func upgradeJob(cluster *kube.Object) (job, pod *kube.Object) {
	name := primaryOf(cluster) + "-" + upgradeRole
	spec := kube.Fields{"restartPolicy": "Never", "containers": []kube.Fields{{"name": upgradeRole, "image": imageOf(cluster), "resources": resourcesOf(cluster)}}}
	job = childOf(cluster, jobKind, name, kube.Fields{"spec": kube.Fields{"backoffLimit": 0, "template": kube.Fields{"spec": spec}}})
	pod = childOf(cluster, podKind, name, kube.Fields{"spec": spec})
	for _, object := range []*kube.Object{job, pod} {
		object.SetLabels(map[string]string{clusterLabel: cluster.GetName(), jobRoleLabel: upgradeRole})
	}
	return job, pod
}
