package postgresql

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The primary installs the extensions that a Database lists. It leaves alone one that
// is no longer listed, and the adapter never asks it to drop one, so no edit destroys data.

// extensionsAnnotation lists on the Cluster what its Database must have installed.
const extensionsAnnotation = "services.kube-dc.com/extensions"

// markExtensions sorts the list, so that neither its order nor a repeat is a change.
func markExtensions(c *cluster, parameters json.RawMessage) error {
	var asked struct {
		Extensions []string `json:"extensions"`
	}
	if len(parameters) > 0 {
		if err := json.Unmarshal(parameters, &asked); err != nil {
			return fmt.Errorf("read the extensions: %w", err)
		}
	}
	if slices.Sort(asked.Extensions); len(asked.Extensions) > 0 {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, extensionsAnnotation, strings.Join(slices.Compact(asked.Extensions), ","))
	}
	return nil
}

func (c *cluster) extensions() (list []extension) {
	for name := range strings.FieldsFuncSeq(c.Annotations[extensionsAnnotation], func(r rune) bool { return r == ',' }) {
		list = append(list, extension{Name: name, Ensure: "present"})
	}
	return list
}

func (c *cluster) application() application {
	if r := c.Spec.Bootstrap.Recovery; r != nil {
		return application{Database: r.Database, Owner: r.Owner, Secret: r.Secret}
	}
	return c.Spec.Bootstrap.InitDB
}

func renderDatabase(instance protocol.Instance, c *cluster) *database {
	d := &database{TypeMeta: typeMeta("Database"), ObjectMeta: objectMeta(instance, c.Name)}
	app := c.application()
	d.Spec.Cluster.Name, d.Spec.Name, d.Spec.Owner = c.Name, app.Database, app.Owner
	d.Spec.ReclaimPolicy, d.Spec.Extensions = "retain", c.extensions()
	return d
}

// applyExtensions waits for a primary, since an instance that is none yet would look at the Database again only after half a minute.
func (a *adapter) applyExtensions(ctx context.Context, instance protocol.Instance, desired *cluster, before workload) error {
	if len(desired.extensions()) == 0 || before.primary() == nil {
		return nil
	}
	return a.apply(ctx, databases, renderDatabase(instance, desired))
}

// removeDatabase drops nothing in PostgreSQL. It removes the finalizer itself, because only a running primary would.
func (a *adapter) removeDatabase(ctx context.Context, instance protocol.Instance) error {
	client := a.client.Resource(databases).Namespace(instance.Namespace)
	err := client.Delete(ctx, instance.EngineName(), metav1.DeleteOptions{})
	if err == nil {
		_, err = client.Patch(ctx, instance.EngineName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	}
	return family.WriteProblem(apiresult.IgnoreNotFound(err))
}

// readDatabase returns nil if there is none, or if the Cluster needs none.
func (a *adapter) readDatabase(ctx context.Context, c *cluster) (*database, error) {
	if len(c.extensions()) == 0 {
		return nil, nil
	}
	d, err := decode[database](a.client.Resource(databases).Namespace(c.Namespace).Get(ctx, c.Name, metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return d, err
}

func (o observation) extensionHealth() protocol.Check {
	switch d, wanted := o.database, o.extensions(); {
	case len(wanted) == 0:
		return protocol.Passed()
	case d == nil || d.Status.Applied == nil || !slices.Equal(d.Spec.Extensions, wanted):
		return protocol.Failed(protocol.ReasonUpdating)
	// A failure leaves the observed generation as it was.
	case !*d.Status.Applied:
		return protocol.Failed(protocol.ReasonExtensionFailing)
	case d.Status.ObservedGeneration != d.Generation:
		return protocol.Failed(protocol.ReasonUpdating)
	}
	return protocol.Passed()
}

// failure has the operator's words on why the Database is not applied.
func (d *database) failure() string {
	for _, e := range d.Status.Extensions {
		if !e.Applied {
			return e.Name + ": " + e.Message
		}
	}
	return d.Status.Message
}
