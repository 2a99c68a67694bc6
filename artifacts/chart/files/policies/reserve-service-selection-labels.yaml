# A family label makes Sveltos install an engine operator and the runner. Only
# the hub and operators may add one. Removing one uninstalls nothing, so it is allowed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reserve-service-selection-labels
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [cluster.x-k8s.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [clusters]
    # KdcClusters are covered too, because Kube-DC builds the CAPI Cluster from one with its own rights.
    - apiGroups: [k8s.kube-dc.com]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [kdcclusters]
  matchConditions:
  - name: not-the-hub
    expression: request.userInfo.username != 'system:serviceaccount:kube-dc-services:servicehub'
  - name: not-an-operator
    expression: >-
      !request.userInfo.?groups.orValue([]).exists(group, group in ['platform-operators', 'system:masters'])
  variables:
  - name: before
    expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
  - name: after
    expression: object.metadata.?labels.orValue({})
  validations:
  - expression: >-
      variables.after.all(key, !key.startsWith('family.services.kube-dc.com/') ||
        (key in variables.before && variables.before[key] == variables.after[key]))
    reason: Forbidden
    message: >-
      labels under family.services.kube-dc.com/ are set by the services hub:
      create a ServiceDataPlaneGrant and annotate the KdcCluster with services.kube-dc.com/families
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reserve-service-selection-labels
spec:
  policyName: reserve-service-selection-labels
  validationActions: [Deny]
