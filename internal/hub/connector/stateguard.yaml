# The runner-state guard. The hub compares the cluster's copy with this one, so
# every field that the API server would default is spelled out.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-dc-service-runner-state
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-dc-service-runner
    objectSelector: {}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE, DELETE]
      resources: [configmaps, secrets]
      scope: Namespaced
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [DELETE]
      resources: [namespaces]
      scope: Cluster
  variables:
  - name: kinds
    expression: >-
      [object, oldObject]
      .filter(o, o != null && has(o.metadata.labels) && 'services.kube-dc.com/runner-state' in o.metadata.labels)
      .map(o, o.metadata.labels['services.kube-dc.com/runner-state'])
  - name: hub
    expression: >-
      has(request.userInfo.extra) && 'services.kube-dc.com/actor' in request.userInfo.extra &&
      'hub' in request.userInfo.extra['services.kube-dc.com/actor']
  - name: runner
    expression: request.userInfo.username == 'system:serviceaccount:kube-dc-service-runner:runner'
  - name: terminating
    expression: namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
  validations:
  - expression: request.resource.resource != 'namespaces' || has(oldObject.metadata.deletionTimestamp)
    reason: Forbidden
    message: >-
      this namespace holds the state of managed services; withdraw the cluster's
      ServiceDataPlaneGrant and wait for the release before you delete it
  - expression: >-
      size(variables.kinds) == 0 || variables.hub || variables.terminating ||
      variables.runner && variables.kinds.all(k,
      k in ['pin', 'heartbeat', 'report', 'status', 'recovery'] || k == 'backup-keys' && request.operation == 'DELETE')
    reason: Forbidden
    message: >-
      this object is the state of managed services, and only the hub and its runner
      change it; edit the ManagedService instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-dc-service-runner-state
spec:
  policyName: kube-dc-service-runner-state
  validationActions: [Deny]
