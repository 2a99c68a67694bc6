package registry_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/hub/server/servertest"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

// markers maps the path of each field of an object to a value that nothing else has.
type markers map[string]string

// fill sets every field under v, found by reflection, so that one added later is covered too.
func (m markers) fill(t *testing.T, v reflect.Value, at string) {
	number := 770000001 + 10*len(m)
	text := fmt.Sprintf("marker%dx", number)
	switch target := v.Addr().Interface().(type) {
	case *metav1.TypeMeta:
		return
	case *resource.Quantity:
		*target, m[at] = *resource.NewQuantity(int64(number), resource.DecimalSI), strconv.Itoa(number)
		return
	case *metav1.Time:
		target.Time = time.Unix(int64(number), 0).UTC()
		m[at] = target.Format(time.RFC3339)
		return
	case json.Unmarshaler:
		m[at] = text
		check(t, target.UnmarshalJSON(fmt.Appendf(nil, `{%q:{}}`, text)))
		return
	}

	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
		m[at] = text
	case reflect.Int32, reflect.Int64:
		v.SetInt(int64(number))
		m[at] = strconv.Itoa(number)
	case reflect.Bool:
		// These types can hold neither a marker nor text.
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		m.fill(t, v.Elem(), at)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		m.fill(t, v.Index(0), at)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		m.fill(t, key, at+".key")
		m.fill(t, value, at+".value")
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for member, value := range v.Fields() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			m.fill(t, value, strings.Trim(at+"."+name, "."))
		}
	default:
		t.Fatalf("%s has the kind %s, which this test cannot mark", at, v.Kind())
	}
}

// Each list names the source's fields that its view shows, one by one: a new field under a shown struct must be added here on purpose.
var redactionCases = []struct {
	view, source string
	empty        runtime.Object
	// locate puts the marked object where its view finds it, and returns its namespace.
	locate func(runtime.Object) string
	shown  string
}{
	{
		view: "namespaces/" + apitest.Project + "/dataplanes", source: "servicedataplanes", empty: &v1alpha1.ServiceDataPlane{},
		locate: func(obj runtime.Object) string {
			source := &obj.(*v1alpha1.ServiceDataPlane).Spec.Source
			source.Namespace, source.ProjectUID = apitest.Project, apitest.ProjectUID
			return ""
		},
		shown: `metadata.name metadata.creationTimestamp spec.source.name spec.source.uid spec.families
			status.registration.phase status.registration.reason status.registration.generation
			status.registration.revocation.cause status.registration.revocation.deadline
			status.registration.remoteRelease.state status.registration.remoteRelease.remainingObjects
			status.capacity.total.cpu status.capacity.total.memory status.capacity.total.storage.class status.capacity.total.storage.size
			status.capacity.reserved.cpu status.capacity.reserved.memory status.capacity.reserved.storage.class status.capacity.reserved.storage.size
			status.capacity.free.cpu status.capacity.free.memory status.capacity.free.storage.class status.capacity.free.storage.size
			status.conditions.type status.conditions.status status.conditions.reason status.conditions.lastTransitionTime
			status.blockers.reason status.blockers.hint`,
	},
	{
		view: "namespaces/" + apitest.Project + "/dispositions", source: "servicedispositions", empty: &v1alpha1.ServiceDisposition{},
		locate: func(obj runtime.Object) string {
			obj.(*v1alpha1.ServiceDisposition).Spec.Project = v1alpha1.Incarnation{Name: apitest.Project, UID: apitest.ProjectUID}
			return servertest.HubNamespace
		},
		shown: `metadata.name metadata.creationTimestamp spec.service.name spec.service.uid spec.cluster.name spec.cluster.uid
			spec.plan spec.instanceNamespace
			spec.reserved.instances spec.reserved.cpu spec.reserved.memory spec.reserved.storage spec.reserved.storageClass
			status.outcome status.outcomeAt status.cause status.resolution.kind status.resolution.at
			status.namespaceRelease.state status.namespaceRelease.reason status.namespaceRelease.at`,
	},
	{
		view: "serviceofferings", source: "managedserviceplans", empty: &v1alpha1.ManagedServicePlan{},
		locate: func(obj runtime.Object) string {
			plan := obj.(*v1alpha1.ManagedServicePlan)
			plan.Annotations[v1alpha1.AnnotationConsole], plan.Spec.Disabled = v1alpha1.Enabled, false
			plan.Status.Conditions = append(plan.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue})
			return ""
		},
		shown: `metadata.name metadata.creationTimestamp status.family status.parameterSchema
			spec.classRef.name spec.description spec.engineVersion spec.allowedImages spec.allowedConnectivityClasses
			spec.allowedDeletionPolicies spec.maxInstancesPerProject spec.support.responsibilityText spec.support.tier
			spec.topology.minInstances spec.topology.maxInstances spec.topology.defaultInstances spec.topology.synchronousStandbys spec.topology.durability
			spec.capacity.cpu spec.capacity.memory spec.capacity.storage spec.capacity.maxStorage
			spec.capacity.storageClass spec.capacity.allowedStorageClasses spec.capacity.allocationProtocol spec.capacity.storageAllocationMode
			spec.capacity.computeBounds.minCPU spec.capacity.computeBounds.maxCPU
			spec.capacity.computeBounds.minMemory spec.capacity.computeBounds.maxMemory
			spec.backup.schedule spec.backup.minScheduleIntervalMinutes
			spec.backup.retentionDays spec.backup.minRetentionDays spec.backup.maxRetentionDays
			spec.operations.allowed spec.operations.autoApprove
			spec.maintenance.day spec.maintenance.startHour spec.maintenance.durationMinutes`,
	},
}

func TestViewsShowOnlyAllowListedFields(t *testing.T) {
	const asJSON, asTable = "application/json", "application/json;as=Table;g=meta.k8s.io;v=v1"
	s := servertest.Start(t)
	s.AddProject(t, apitest.Project, apitest.ProjectUID)

	for _, c := range redactionCases {
		t.Run(c.source, func(t *testing.T) {
			marks, obj := markers{}, c.empty.DeepCopyObject()
			marks.fill(t, reflect.ValueOf(obj).Elem(), "")
			object := obj.(metav1.Object)
			object.SetNamespace(c.locate(obj))
			obj.GetObjectKind().SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(reflect.TypeOf(obj).Elem().Name()))
			allowed := strings.Fields(c.shown)
			expect := func(form, body string) {
				t.Helper()
				for at, marker := range marks {
					if shown, want := strings.Contains(body, marker), slices.Contains(allowed, at); shown != want {
						t.Errorf("%s: %s is shown: %t, want %t", form, at, shown, want)
					}
				}
			}

			watches := map[string]*bufio.Reader{
				"watch":       bufio.NewReader(open(t, s, c.view+"?watch=true", asJSON)),
				"table watch": bufio.NewReader(open(t, s, c.view+"?watch=true&includeObject=Object", asTable)),
			}
			expectEvent := func(kind string) {
				t.Helper()
				for form, events := range watches {
					event, err := events.ReadString('\n')
					check(t, err)
					if !strings.HasPrefix(event, `{"type":"`+kind) {
						t.Fatalf("%s: got %s, want %s", form, event, kind)
					}
					expect(form+" "+kind, event)
				}
			}

			// Write directly to etcd, because validation would refuse the markers.
			key := path.Join(servertest.Prefix, v1alpha1.GroupName, c.source, object.GetNamespace(), object.GetName())
			encoded, err := json.Marshal(obj)
			check(t, err)
			for _, kind := range []string{"ADDED", "MODIFIED"} {
				_, err = s.Etcd.Put(t.Context(), key, string(encoded))
				check(t, err)
				expectEvent(kind)
			}

			for form, request := range map[string][2]string{
				"get":         {c.view + "/" + object.GetName(), asJSON},
				"get as YAML": {c.view + "/" + object.GetName(), "application/yaml"},
				"list":        {c.view, asJSON},
				"cached list": {c.view + "?resourceVersion=0", asJSON},
				"list of all": {path.Base(c.view), asJSON},
				"table":       {c.view + "?includeObject=Object", asTable},
			} {
				body, err := io.ReadAll(open(t, s, request[0], request[1]))
				check(t, err)
				expect(form, string(body))
			}

			_, err = s.Etcd.Delete(t.Context(), key)
			check(t, err)
			expectEvent("DELETED")
		})
	}
}

// open returns the body of a GET, once the watch cache is ready to answer it.
func open(t *testing.T, s *servertest.Server, resource, accept string) io.Reader {
	t.Helper()
	var body io.Reader
	apitest.Eventually(t, "GET "+resource+" succeeds", func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Config.Host+"/apis/services.kube-dc.com/v1alpha1/"+resource, nil)
		check(t, err)
		request.Header.Set("Accept", accept)
		response, err := (&http.Client{Timeout: apitest.Patience}).Do(request)
		check(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		if body = response.Body; response.StatusCode != http.StatusOK {
			return fmt.Errorf("it gives %s", response.Status)
		}
		return nil
	})
	return body
}

var check = apitest.Check
