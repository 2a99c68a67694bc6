package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/internal/sandbox"
)

// parameterizedPolicy refuses a create under the name that its parameter forbids.
const parameterizedPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  paramKind: {apiVersion: v1, kind: %[2]s}
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [%[3]s]}
  validations:
  - {expression: "object.metadata.name != params.metadata.labels.forbidden", message: the parameter forbids this name}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  paramRef: {namespace: default, parameterNotFoundAction: Deny, %[4]s}
`

func TestNoPolicysParametersKeepTheHubFromBeingReady(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	p, operator := e.newProject(t), e.kubectl()
	for name, forbidden := range map[string]string{"by-name": "first", "by-label": "second"} {
		operator.run(t, "create", "configmap", name, "-n", "default")
		operator.run(t, "label", "configmap", name, "-n", "default", "forbidden="+forbidden)
	}
	apply := func(name, kind, resource, reference string) {
		operator.stdin(fmt.Sprintf(parameterizedPolicy, name, kind, resource, reference)).run(t, "apply", "-f", "-")
	}
	apply("on-deployments", "ConfigMap", "deployments", "name: by-name")
	apply("unreadable-on-deployments", "LimitRange", "deployments", "name: any")
	apply("by-name", "ConfigMap", "managedservices", "name: by-name")
	apply("by-label", "ConfigMap", "managedservices", "selector: {matchLabels: {forbidden: second}}")
	creating := func(name string) kubectl { return p.applying(t, p.newService(name, "none")) }
	policyDenies(t, creating("first"), "by-name", "create", "-f", "-")
	policyDenies(t, creating("second"), "by-label", "create", "-f", "-")
	creating("third").run(t, "create", "-f", "-")

	apply("unreadable", "LimitRange", "managedservices", "name: any")
	policyDenies(t, creating("fourth"), "an operator must let its ServiceAccount get and list them", "create", "-f", "-")

	if checks, err := getFrom(t, e.Hubs()[0], "/readyz?verbose"); err != nil || !strings.Contains(checks, "[+]informer-sync ok") {
		t.Errorf("the hub's readiness is %s, %v", checks, err)
	}
	check(t, e.RestartHub(deadline(t)))
	p.kubectl(sandbox.Admin).run(t, "get", "managedservice", "third")
	operator.run(t, "delete", "namespace", p.name, "--timeout="+patience.String())
}
