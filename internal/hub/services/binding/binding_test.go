package binding

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/apitest"
)

func newBinding(name string) *v1alpha1.ServiceBinding {
	return &v1alpha1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name + "-uid"), Generation: 1},
		Spec: v1alpha1.ServiceBindingSpec{
			ServiceRef: v1alpha1.NameReference{Name: "db"}, Role: v1alpha1.RoleReadonly, Consumer: v1alpha1.BindingConsumer{Namespace: "shop"},
			Delivery: v1alpha1.BindingDelivery{EndpointName: v1alpha1.EndpointReadWrite},
		},
	}
}

// delivering is a service whose runner has delivered b.
func delivering(t *testing.T, b *v1alpha1.ServiceBinding) Inputs {
	spec := apitest.Deployment(t, "db")
	spec.Bindings = []v1alpha1.DeployedBinding{deployed(b)}
	return Inputs{Service: spec.Service, Deployment: &spec, Now: time.Now(), Runner: &protocol.InstanceStatus{
		Bindings: []protocol.BindingStatus{{ID: deployment.Binding(deployed(b)).ID(), Delivered: protocol.Passed(), Version: 1}},
	}}
}

func reasonOf(d Decision) string {
	return meta.FindStatusCondition(d.Status.Conditions, v1alpha1.ConditionReady).Reason
}

func TestABindingIsReadyOnlyWhileItsSecretIsInPlace(t *testing.T) {
	const delivered, pending = v1alpha1.ReasonCredentialDelivered, v1alpha1.ReasonCredentialPending
	type change = func(*v1alpha1.ServiceBinding, *Inputs)
	reported := func(reason protocol.Reason) change {
		return func(_ *v1alpha1.ServiceBinding, in *Inputs) {
			in.Runner.Bindings[0].Delivered = protocol.Failed(reason)
		}
	}
	moveTo := func(namespace string) change {
		return func(b *v1alpha1.ServiceBinding, _ *Inputs) { b.Spec.Consumer.Namespace, b.Generation = namespace, 2 }
	}
	for name, c := range map[string]struct {
		change change
		reason string
		sent   bool
	}{
		"an unreadable cluster":    {func(_ *v1alpha1.ServiceBinding, in *Inputs) { in.Runner = nil }, delivered, true},
		"a boasted version":        {func(_ *v1alpha1.ServiceBinding, in *Inputs) { in.Runner.Bindings[0].Version = 9 }, delivered, true},
		"an edit":                  {moveTo("other"), pending, true},
		"an edit while unreadable": {func(b *v1alpha1.ServiceBinding, in *Inputs) { in.Runner = nil; moveTo("other")(b, in) }, pending, true},
		"a missing namespace":      {reported(protocol.ReasonNamespaceMissing), pending, true},
		"somebody else's Secret":   {reported(protocol.ReasonSecretConflict), v1alpha1.ReasonSecretConflict, true},
		"an instance's namespace":  {reported(protocol.ReasonNamespaceConflict), v1alpha1.ReasonConsumerNamespaceRejected, true},
		"the runner's namespace":   {moveTo(protocol.Namespace), v1alpha1.ReasonConsumerNamespaceRejected, false},
		"the operator's namespace": {moveTo("cnpg-system"), v1alpha1.ReasonConsumerNamespaceRejected, false},
		"a detached service":       {func(_ *v1alpha1.ServiceBinding, in *Inputs) { in.Deployment = nil }, pending, false},
		"a deleted service":        {func(_ *v1alpha1.ServiceBinding, in *Inputs) { *in = Inputs{} }, pending, false},
		"a namesake":               {func(_ *v1alpha1.ServiceBinding, in *Inputs) { *in = Inputs{Replaced: true} }, v1alpha1.ReasonServiceIdentityChanged, false},
		"a role that the service lacks": {func(_ *v1alpha1.ServiceBinding, in *Inputs) {
			in.Deployment.Parameters = apitest.JSON(`{"readonlyRole":false}`)
		}, v1alpha1.ReasonParameterSchemaRejected, false},
	} {
		b := newBinding("app")
		in := delivering(t, b)
		_, before := Decide([]*v1alpha1.ServiceBinding{b}, in)
		b.Status = before[0].Status
		c.change(b, &in)
		in.Now = in.Now.Add(time.Hour)

		sent, after := Decide([]*v1alpha1.ServiceBinding{b}, in)
		got := after[0].Status
		if reasonOf(after[0]) != c.reason || (len(sent.Bound) == 1) != c.sent || (got.SecretRef != nil) != (c.reason == delivered) || got.ServiceRef.UID != "db-uid" {
			t.Errorf("%s: sent %v, with the status %+v", name, sent, got)
		}
		if c.reason == delivered && !equality.Semantic.DeepEqual(got, b.Status) {
			t.Errorf("%s: the status changed to %+v", name, got)
		}
	}
}

func TestAMovedBindingSaysThatItWaitsForAnOldRunner(t *testing.T) {
	b := newBinding("app")
	in := delivering(t, b)
	b.Status.RetargetedGeneration, in.OldRunner = 2, true
	_, decisions := Decide([]*v1alpha1.ServiceBinding{b}, in)
	if ready := decisions[0].Status.Conditions[0]; !strings.Contains(ready.Message, "upgraded") {
		t.Errorf("got %+v", ready)
	}
}

func TestANewcomerTakesNeitherTheSecretNorThePlaceOfADeliveredBinding(t *testing.T) {
	holder, rival := newBinding("z"), newBinding("a")
	rival.Spec.Delivery.SecretName = "z"
	all := []*v1alpha1.ServiceBinding{rival, holder}
	for i := range protocol.MaxBindings {
		all = append(all, newBinding(fmt.Sprint("b-", i)))
	}
	sent, decisions := Decide(all, delivering(t, holder))
	reasons := map[string]int{}
	for _, d := range decisions {
		reasons[reasonOf(d)]++
	}
	if len(sent.Bound) != protocol.MaxBindings || !slices.Contains(sent.Bound, deployed(holder)) ||
		reasons[v1alpha1.ReasonSecretConflict] != 1 || reasons[v1alpha1.ReasonBindingLimitReached] != 1 {
		t.Errorf("sent %d, with the reasons %v", len(sent.Bound), reasons)
	}
}
