package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// contender is an API that serves planes: the hub or a CRD.
type contender struct {
	group      string
	namespaced bool
	// processes hold its objects: an API server and its etcd.
	processes []string
}

var (
	hub           = contender{group: v1alpha1.GroupName, processes: []string{"hub-0"}}
	clusterCRD    = contender{group: "cluster.bench.example.com", processes: []string{"kube-apiserver", "etcd"}}
	namespacedCRD = contender{group: "namespaced.bench.example.com", namespaced: true}
)

func (c contender) apiVersion() string { return c.group + "/" + v1alpha1.SchemeGroupVersion.Version }

// collection returns the path at which a Project's planes are written.
func (c contender) collection(project string) string {
	if c.namespaced {
		return "/apis/" + c.apiVersion() + "/namespaces/" + project + "/servicedataplanes"
	}
	return "/apis/" + c.apiVersion() + "/servicedataplanes"
}

func (c contender) object(plane *v1alpha1.ServiceDataPlane) string {
	return c.collection(plane.Spec.Source.Namespace) + "/" + plane.Name
}

// ofProject returns the path at which a Project's planes are read.
func (c contender) ofProject(project string, query url.Values) string {
	path := c.collection(project)
	if c.group == hub.group {
		path = "/apis/" + c.apiVersion() + "/namespaces/" + project + "/dataplanes"
	} else if !c.namespaced {
		query.Set("labelSelector", v1alpha1.LabelSourceNamespace+"="+project)
	}
	return path + "?" + query.Encode()
}

// copyOf returns a plane like the model, for another cluster.
func copyOf(model *v1alpha1.ServiceDataPlane, i int, project types.UID) *v1alpha1.ServiceDataPlane {
	source := v1alpha1.DataPlaneSource{Namespace: projectName(i / planesPerProject), ProjectUID: project, Name: fmt.Sprintf("cluster-%d", i), UID: uuid.NewUUID()}
	plane := model.DeepCopy()
	plane.ObjectMeta = metav1.ObjectMeta{
		Name:   v1alpha1.DataPlaneName(source.UID),
		Labels: map[string]string{v1alpha1.LabelSourceNamespace: source.Namespace, v1alpha1.LabelSourceName: source.Name},
	}
	plane.Spec.Source, plane.Spec.AllowedProjects = source, []string{source.Namespace}
	registration := &plane.Status.Registration
	registration.Grant = &v1alpha1.Incarnation{Name: source.Name, UID: uuid.NewUUID()}
	registration.Binding.Cluster = v1alpha1.Incarnation{Name: source.Name, UID: uuid.NewUUID()}
	registration.Binding.ControlPlane = v1alpha1.Incarnation{Name: source.Name + "-cp", UID: uuid.NewUUID()}
	registration.Binding.KubeSystemUID = uuid.NewUUID()
	return plane
}

// writeTimes is how long batches of planes took to write.
type writeTimes struct {
	create, status time.Duration
	// createCPU is what each process spent on the creates.
	createCPU map[string]time.Duration
}

// write creates the planes, and then gives them their status, which no create can carry.
func (c contender) write(ctx context.Context, h *harness, client *rawClient, planes []*v1alpha1.ServiceDataPlane, total *writeTimes) error {
	bodies, created := make([][]byte, len(planes)), make([][]byte, len(planes))
	var err error
	for i, plane := range planes {
		if bodies[i], err = json.Marshal(map[string]any{
			"apiVersion": c.apiVersion(), "kind": "ServiceDataPlane", "metadata": plane.ObjectMeta, "spec": plane.Spec,
		}); err != nil {
			return err
		}
	}
	before, began := h.cpuTimes(), time.Now()
	if err := inParallel(ctx, clients, len(planes), func(ctx context.Context, i int) (err error) {
		created[i], err = client.send(ctx, http.MethodPost, c.collection(planes[i].Spec.Source.Namespace), bodies[i])
		return err
	}); err != nil {
		return err
	}
	total.create += time.Since(began)
	if total.createCPU == nil {
		total.createCPU = map[string]time.Duration{}
	}
	for process, after := range h.cpuTimes() {
		total.createCPU[process] += after - before[process]
	}

	for i, plane := range planes {
		var stored v1alpha1.ServiceDataPlane
		if err := json.Unmarshal(created[i], &stored); err != nil {
			return err
		}
		stored.ManagedFields, stored.Status = nil, plane.Status
		if bodies[i], err = json.Marshal(&stored); err != nil {
			return err
		}
	}
	began = time.Now()
	err = inParallel(ctx, clients, len(planes), func(ctx context.Context, i int) error {
		_, err := client.send(ctx, http.MethodPut, c.object(planes[i])+"/status", bodies[i])
		return err
	})
	total.status += time.Since(began)
	return err
}
