# The backup guard. It stays in the cluster for as long as a namespace has its
# label. As in stateguard.yaml, every field that would be defaulted is spelled out.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-dc-service-backup-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - {key: services.kube-dc.com/backup-guard, operator: Exists}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE, DELETE]
      resources: [namespaces]
      scope: Cluster
  validations:
  - expression: request.name != 'kube-dc-service-guard-canary'
    reason: Forbidden
    message: the hub tries this name to see that the backup guard is enforced
  - expression: >-
      request.operation != 'DELETE' || has(oldObject.metadata.deletionTimestamp) ||
      request.userInfo.username == 'system:serviceaccount:kube-dc-service-runner:runner'
    reason: Forbidden
    message: >-
      this namespace holds a managed database; delete its ManagedService, and after
      Retain wait until its disposition shows the namespace release as Released
  - expression: >-
      request.operation != 'UPDATE' ||
      has(object.metadata.labels) && 'services.kube-dc.com/backup-guard' in object.metadata.labels ||
      has(request.userInfo.extra) && 'services.kube-dc.com/actor' in request.userInfo.extra &&
      'hub' in request.userInfo.extra['services.kube-dc.com/actor']
    reason: Forbidden
    message: only the hub removes the label services.kube-dc.com/backup-guard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-dc-service-backup-guard
spec:
  policyName: kube-dc-service-backup-guard
  validationActions: [Deny]
