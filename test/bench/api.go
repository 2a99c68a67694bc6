package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	apiPlanes  = 10000
	writeBatch = 500
	fullLists  = 7
	// workingSet is the number of Projects or planes that the repeated reads cycle through.
	workingSet = 20
	readerName = "reader"
)

// comparison gives the hub and the CRD the same planes, and alternates the same requests between them.
type comparison struct {
	*harness
	report         *report
	writer, reader *rawClient
	all            []*v1alpha1.ServiceDataPlane

	hubWrites, crdWrites writeTimes
	emptyHub, emptyCRD   usage
	smallList            controlled
}

func compareWithCRD(ctx context.Context, s settings, report *report) error {
	return withHarness(ctx, s, sandbox.Options{DurableEtcd: true}, func(ctx context.Context, h *harness) error {
		c := &comparison{harness: h, report: report}
		tenth := s.planes / 10
		return h.runSteps(ctx,
			step{"prepare", c.prepare},
			step{"create-projects", c.createProjects},
			step{"write-a-tenth", func(ctx context.Context) error { return c.write(ctx, c.all[:tenth]) }},
			step{"small-project-list", c.measureSmallList},
			step{"write", func(ctx context.Context) error { return c.write(ctx, c.all[tenth:]) }},
			step{"project-list", c.measureProjectList},
			step{"get", c.measureGet},
			step{"full-list", c.measureFullList},
			step{"memory", c.reportWritesAndMemory},
			step{"watch", c.measureWatches},
			step{"namespaced-crd", c.measureNamespacedCRD},
		)
	})
}

func (c *comparison) prepare(ctx context.Context) error {
	reader, readerErr := c.UserConfig(readerName)
	writer, writerErr := c.UserConfig("writer", user.SystemPrivilegedGroup)
	if err := errors.Join(readerErr, writerErr); err != nil {
		return err
	}
	c.reader, readerErr = newRawClient(reader)
	c.writer, writerErr = newRawClient(writer)
	return errors.Join(readerErr, writerErr,
		c.bypassBalancer(ctx),
		c.installCRD(ctx, clusterCRD.group, "Cluster"),
		c.installCRD(ctx, namespacedCRD.group, "Namespaced"),
		c.kube.Ensure(ctx,
			readRole("bench:all-planes", hub.group, clusterCRD.group),
			readRole("bench:project-planes", namespacedCRD.group),
			readerBinding("ClusterRoleBinding", "", "bench:all-planes")))
}

// bypassBalancer sends the aggregator straight to the hub. In a cluster the kernel does the balancer's work.
func (c *comparison) bypassBalancer(ctx context.Context) error {
	address, err := url.Parse(c.Hubs()[0].Config().Host)
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(address.Port())
	if err != nil {
		return err
	}
	apiService := kube.Kind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}.New("", v1alpha1.SchemeGroupVersion.Version+"."+hub.group, nil)
	return errors.Join(c.kube.Merge(ctx, apiService, kube.Fields{"spec": kube.Fields{"service": kube.Fields{"port": port}}}), c.AwaitHub(ctx))
}

const rbacGroup = "rbac.authorization.k8s.io"

func readRole(name string, groups ...string) *kube.Object {
	return kube.Kind{Group: rbacGroup, Version: "v1", Kind: "ClusterRole"}.New("", name, kube.Fields{"rules": []kube.Fields{
		{"apiGroups": groups, "resources": []string{"servicedataplanes"}, "verbs": []string{"get", "list", "watch"}},
	}})
}

func readerBinding(kind, namespace, role string) *kube.Object {
	return kube.Kind{Group: rbacGroup, Version: "v1", Kind: kind}.New(namespace, role, kube.Fields{
		"roleRef":  kube.Fields{"apiGroup": rbacGroup, "kind": "ClusterRole", "name": role},
		"subjects": []kube.Fields{{"apiGroup": rbacGroup, "kind": "User", "name": readerName}},
	})
}

// modelPlane registers one cluster and returns its plane. The other planes are copies of it, and so have a realistic status.
func (c *comparison) modelPlane(ctx context.Context) (plane *v1alpha1.ServiceDataPlane, err error) {
	const name = "model"
	if err := c.addProject(ctx, name); err != nil {
		return nil, err
	}
	model, err := c.addCluster(ctx, name, name)
	if err != nil {
		return nil, err
	}
	go model.runner.run(ctx)
	if err := c.consent(ctx, model); err != nil {
		return nil, err
	}
	err = until(ctx, func() (err error) {
		plane, err = c.api.ServiceDataPlanes().Get(ctx, model.planeName(), metav1.GetOptions{})
		if err == nil && (!plane.Status.Ready || plane.Status.Capacity == nil) {
			return fmt.Errorf("the model plane is not ready: %v", plane.Status.Blockers)
		}
		return err
	})
	return plane, err
}

func (c *comparison) createProjects(ctx context.Context) error {
	model, err := c.modelPlane(ctx)
	if err != nil {
		return err
	}
	c.all = make([]*v1alpha1.ServiceDataPlane, c.planes)
	if err := inParallel(ctx, clients, c.planes/planesPerProject, func(ctx context.Context, project int) error {
		name := projectName(project)
		uid, err := c.addNamespace(ctx, name)
		if err != nil {
			return err
		}
		for i := project * planesPerProject; i < (project+1)*planesPerProject; i++ {
			c.all[i] = copyOf(model, i, uid)
		}
		return c.kube.Ensure(ctx, readerBinding("RoleBinding", name, "servicehub:project-reader"), readerBinding("RoleBinding", name, "bench:project-planes"))
	}); err != nil {
		return err
	}
	var hubErr, crdErr error
	c.emptyHub, hubErr = c.usageOf(hub.processes...)
	c.emptyCRD, crdErr = c.usageOf(clusterCRD.processes...)
	return errors.Join(hubErr, crdErr)
}

func (c *comparison) write(ctx context.Context, planes []*v1alpha1.ServiceDataPlane) error {
	for batch := range slices.Chunk(planes, writeBatch) {
		if err := errors.Join(hub.write(ctx, c.harness, c.writer, batch, &c.hubWrites), clusterCRD.write(ctx, c.harness, c.writer, batch, &c.crdWrites)); err != nil {
			return err
		}
	}
	return nil
}

// alternate times n reads from the hub and n from other.
func (c *comparison) alternate(ctx context.Context, n int, other contender, path func(contender, int) string) (ours, theirs timings, err error) {
	return c.timePairs(ctx, n, func(i int) [2]string { return [2]string{path(hub, i), path(other, i)} })
}

// timePairs times n pairs of reads. Each side goes first in every second pair.
func (c *comparison) timePairs(ctx context.Context, n int, paths func(i int) [2]string) (first, second timings, err error) {
	var all [2]timings
	for i := range n {
		for _, side := range []int{i % 2, 1 - i%2} {
			took, err := c.reader.timeRead(ctx, paths(i)[side])
			if err != nil {
				return nil, nil, err
			}
			all[side] = append(all[side], took)
		}
	}
	return all[0], all[1], nil
}

// expectPlanes checks that a list is complete, so that a short answer is not timed as a fast one.
func (c *comparison) expectPlanes(ctx context.Context, path string, want int) (bytesEach int, err error) {
	data, err := c.reader.read(ctx, path)
	if err != nil {
		return 0, err
	}
	var list struct {
		Items []struct {
			Status struct{ Conditions []struct{} }
		}
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return 0, err
	}
	complete := 0
	for _, item := range list.Items {
		if len(item.Status.Conditions) >= len(c.all[0].Status.Conditions) {
			complete++
		}
	}
	if complete != want || len(list.Items) != want {
		return 0, fmt.Errorf("%s has %d planes, %d of them with all conditions; want %d", path, len(list.Items), complete, want)
	}
	return len(data) / want, nil
}

func projectList(c contender, project int) string {
	return c.ofProject(projectName(project), url.Values{"limit": {"500"}})
}

// listedProject is always in the first tenth of the planes, which exist at both measured sizes.
func (c *comparison) listedProject(i int) int { return i % min(workingSet, c.planes/minPlanes) }

func (c *comparison) projectLists(ctx context.Context, other contender) (ours, theirs timings, err error) {
	for _, side := range []contender{hub, other} {
		if _, err := c.expectPlanes(ctx, projectList(side, 0), planesPerProject); err != nil {
			return nil, nil, err
		}
	}
	return c.alternate(ctx, c.samples, other, func(side contender, i int) string { return projectList(side, c.listedProject(i)) })
}

// controlled is the median time of a Project's list, beside that of a request whose cost cannot depend on the number of planes.
// Their ratio leaves out the speed of the machine, which drifts in the minutes between two sizes.
type controlled struct {
	list, control time.Duration
}

func (t controlled) ratio() float64 { return ratio(t.list, t.control) }
func (t controlled) String() string { return fmt.Sprintf("%s (control %s)", t.list, t.control) }

// controlledList takes as its control the same Project's list of services, which is empty.
func (c *comparison) controlledList(ctx context.Context) (controlled, error) {
	if _, err := c.expectPlanes(ctx, projectList(hub, 0), planesPerProject); err != nil {
		return controlled{}, err
	}
	lists, controls, err := c.timePairs(ctx, c.samples, func(i int) [2]string {
		project := c.listedProject(i)
		return [2]string{projectList(hub, project), "/apis/" + hub.apiVersion() + "/namespaces/" + projectName(project) + "/managedservices?limit=500"}
	})
	if err != nil {
		return controlled{}, err
	}
	return controlled{lists.median(), controls.median()}, nil
}

func (c *comparison) measureSmallList(ctx context.Context) (err error) {
	c.smallList, err = c.controlledList(ctx)
	return err
}

const medians = "medians: hub %s, CRD %s"

func (c *comparison) measureProjectList(ctx context.Context) error {
	ours, theirs, err := c.projectLists(ctx, clusterCRD)
	if err != nil {
		return err
	}
	c.report.add("project_list_speedup", ratio(theirs.median(), ours.median()), medians, ours.median(), theirs.median())

	large, err := c.controlledList(ctx)
	if err != nil {
		return err
	}
	c.report.add("project_list_growth", large.ratio()/c.smallList.ratio(), "%s at %d planes, %s at %d", large, c.planes, c.smallList, c.planes/10)

	// The hub caches the management cluster's authorization of a request for ten seconds. These requests miss that cache.
	projects := c.planes / planesPerProject
	if ours, theirs, err = c.alternate(ctx, min(c.samples, projects/2), clusterCRD, func(side contender, i int) string {
		return projectList(side, projects-1-i)
	}); err != nil {
		return err
	}
	c.report.add("first_project_list_speedup", ratio(theirs.median(), ours.median()), medians, ours.median(), theirs.median())
	return nil
}

func (c *comparison) measureGet(ctx context.Context) error {
	ours, theirs, err := c.alternate(ctx, c.samples, clusterCRD, func(side contender, i int) string { return side.object(c.all[i%workingSet]) })
	if err != nil {
		return err
	}
	c.report.add("get_slowdown", ratio(ours.median(), theirs.median()), medians, ours.median(), theirs.median())

	unread := c.all[workingSet:]
	if ours, theirs, err = c.alternate(ctx, min(c.samples, len(unread)), clusterCRD, func(side contender, i int) string { return side.object(unread[i]) }); err != nil {
		return err
	}
	c.report.add("first_get_slowdown", ratio(ours.median(), theirs.median()), medians, ours.median(), theirs.median())
	return nil
}

func (c *comparison) measureFullList(ctx context.Context) error {
	// The hub also has the model plane.
	ourBytes, hubErr := c.expectPlanes(ctx, hub.collection(""), c.planes+1)
	theirBytes, crdErr := c.expectPlanes(ctx, clusterCRD.collection(""), c.planes)
	ours, theirs, err := c.alternate(ctx, fullLists, clusterCRD, func(side contender, _ int) string { return side.collection("") })
	if err := errors.Join(hubErr, crdErr, err); err != nil {
		return err
	}
	c.report.add("full_list_speedup", ratio(theirs.median(), ours.median()), medians+"; %d and %d bytes a plane", ours.median(), theirs.median(), ourBytes, theirBytes)
	return nil
}

// reportWritesAndMemory comes after the reads, so that whatever they leave in a cache is counted.
func (c *comparison) reportWritesAndMemory(context.Context) error {
	rates := func(key, what string, ours, theirs time.Duration) {
		c.report.add(key, ratio(theirs, ours), "%s a second: hub %.0f, CRD %.0f", what, float64(c.planes)/ours.Seconds(), float64(c.planes)/theirs.Seconds())
	}
	rates("write_speedup", "whole planes (create, then status)", c.hubWrites.create+c.hubWrites.status, c.crdWrites.create+c.crdWrites.status)
	rates("bare_create_speedup", "creates without a status", c.hubWrites.create, c.crdWrites.create)
	each := func(times writeTimes, process string) time.Duration {
		return (times.createCPU[process] / time.Duration(c.planes)).Round(10 * time.Microsecond)
	}
	hop := each(c.hubWrites, "kube-apiserver")
	c.report.add("create_hop_cpu_s", hop.Seconds(), "the aggregator's CPU for a create, beside %s in the hub; the CRD's takes %s in kube-apiserver and %s in etcd",
		each(c.hubWrites, "hub-0"), each(c.crdWrites, "kube-apiserver"), each(c.crdWrites, "etcd"))

	fullHub, hubErr := c.usageOf(hub.processes...)
	fullCRD, crdErr := c.usageOf(clusterCRD.processes...)
	if err := errors.Join(hubErr, crdErr); err != nil {
		return err
	}
	ours, theirs := fullHub.residentKiB-c.emptyHub.residentKiB, fullCRD.residentKiB-c.emptyCRD.residentKiB
	c.report.add("memory_ratio", ratio(ours, theirs), "added, etcd included: hub %.0f MiB, CRD %.0f MiB", ours/1024, theirs/1024)
	return nil
}

func (c *comparison) measureNamespacedCRD(ctx context.Context) error {
	if err := namespacedCRD.write(ctx, c.harness, c.writer, c.all, &writeTimes{}); err != nil {
		return err
	}
	ours, theirs, err := c.projectLists(ctx, namespacedCRD)
	if err == nil {
		c.report.add("namespaced_crd_list_speedup", ratio(theirs.median(), ours.median()), medians, ours.median(), theirs.median())
	}
	return err
}
