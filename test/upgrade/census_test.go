//go:build upgrade

package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/servicehub/servicehub/internal/sandbox"
)

// lasting lists, by resource, the fields that an upgrade must not change. The UID is always among them.
var (
	lastingInHub = map[string][]string{
		"servicedataplanes":      {"spec", "status.registration.phase", "status.registration.generation", "status.registration.binding", "status.registration.revocation"},
		"servicedataplanegrants": {"spec", "status.phase"},
		"managedservices":        {"spec", "status.phase", "status.instanceNamespace", "status.endpoints", "status.effectiveConfiguration"},
		"servicedispositions":    {"spec", "status.outcome", "status.outcomeAt"},
		"servicedeployments":     {"spec.revision", "spec.configuration", "spec.catalog"},
		"serviceoperations":      {"spec", "status.phase", "status.result"},
		"servicebindings":        {"spec", "status.secretRef"},
		"servicebackups":         {"spec", "status.backup.id", "status.backup.phase"},
	}
	// A restart gives a pod another UID.
	lastingInClusters = map[string][]string{
		"namespaces":                  nil,
		"pods":                        {"spec"},
		"persistentvolumeclaims":      {"spec"},
		"secrets":                     {"data.password", "data.uri"},
		"clusters.postgresql.cnpg.io": {"spec.imageName", "spec.resources", "spec.postgresql.parameters", "status.currentPrimary", "status.systemID"},
	}
)

// census maps the path of each lasting value to that value.
type census struct {
	objects int
	values  map[string]string
}

func (c census) String() string {
	return fmt.Sprintf("%d objects with %d values that must last", c.objects, len(c.values))
}

func (i *installation) takeCensus() (c census) {
	i.eventually("everything is listed", func() (err error) {
		c, err = i.tryCensus()
		return err
	})
	return c
}

func (i *installation) tryCensus() (census, error) {
	c := census{values: map[string]string{}}
	err := i.count(&c, sandbox.OperatorContext, lastingInHub)
	for _, p := range i.projects {
		err = errors.Join(err, i.count(&c, p.cluster.Context(), lastingInClusters))
	}
	return c, err
}

func (i *installation) count(c *census, context string, lasting map[string][]string) error {
	for resource, fields := range lasting {
		output, err := i.tryKubectl("", "--context="+context, "get", resource, "--all-namespaces", "--output=json")
		if err != nil {
			return err
		}
		var list unstructured.UnstructuredList
		if err := list.UnmarshalJSON([]byte(output)); err != nil {
			return err
		}
		for _, item := range list.Items {
			c.objects++
			for _, field := range append([]string{"metadata.uid"}, fields...) {
				value, _, _ := unstructured.NestedFieldNoCopy(item.Object, strings.Split(field, ".")...)
				c.add(fmt.Sprintf("%s %s %s/%s %s", context, resource, item.GetNamespace(), item.GetName(), field), value)
			}
		}
	}
	return nil
}

// add records each leaf by itself, because a new release may add fields.
func (c *census) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, field := range value {
			c.add(path+"."+key, field)
		}
	case []any:
		for index, item := range value {
			c.add(fmt.Sprintf("%s[%d]", path, index), item)
		}
	default:
		c.values[path] = fmt.Sprint(value)
	}
}

// expectUnchanged waits, because a new leader may not have heard from every cluster yet.
func (i *installation) expectUnchanged(before census) {
	i.t.Helper()
	i.eventually("all is as it was", func() error {
		now, err := i.tryCensus()
		if err != nil {
			return err
		}
		for _, path := range slices.Sorted(maps.Keys(before.values)) {
			if now.values[path] != before.values[path] {
				err = errors.Join(err, fmt.Errorf("%s was %q, and is %q", path, before.values[path], now.values[path]))
			}
		}
		return err
	})
}
