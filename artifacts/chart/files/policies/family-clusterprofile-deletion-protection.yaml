# Sveltos uninstalls what is taken out of a live profile, even under
# LeavePolicies, and removing an engine's CRDs deletes every database. So this
# policy applies to operators too. To make such a change, first annotate the
# profile with services.kube-dc.com/confirm-delete=<its name>.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: family-clusterprofile-deletion-protection
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [config.projectsveltos.io]
      apiVersions: ["*"]
      operations: [UPDATE, DELETE]
      resources: [clusterprofiles]
  matchConditions:
  - name: selects-a-family
    expression: >-
      oldObject.?spec.?clusterSelector.?matchLabels.orValue({}).exists(key, key.startsWith('family.services.kube-dc.com/')) ||
      oldObject.?spec.?clusterSelector.?matchExpressions.orValue([]).exists(e, e.key.startsWith('family.services.kube-dc.com/'))
  - name: not-confirmed
    expression: >-
      oldObject.metadata.?annotations[?'services.kube-dc.com/confirm-delete'].orValue('') != oldObject.metadata.name
  variables:
  - name: deleting
    expression: request.operation == 'DELETE'
  validations:
  - expression: "!variables.deleting"
    reason: Forbidden
    message: >-
      this ClusterProfile delivers a service family to tenant clusters:
      to delete it, first annotate it with services.kube-dc.com/confirm-delete=<its name>
  - expression: >-
      variables.deleting || oldObject.spec.?helmCharts.orValue([]).all(was,
        was.?helmChartAction.orValue('Install') == 'Uninstall' ||
        object.?spec.?helmCharts.orValue([]).exists(chart,
          chart.releaseName == was.releaseName && chart.releaseNamespace == was.releaseNamespace &&
          chart.?helmChartAction.orValue('Install') != 'Uninstall'))
    reason: Forbidden
    message: >-
      removing, renaming or uninstalling a Helm release of a family ClusterProfile deletes the databases that it runs:
      to do so, first annotate the profile with services.kube-dc.com/confirm-delete=<its name>
  - expression: >-
      variables.deleting || ['policyRefs', 'kustomizationRefs'].all(field,
        !(field in oldObject.spec) || oldObject.spec[field].all(was,
          has(object.spec) && field in object.spec && object.spec[field].exists(ref,
            ['kind', 'namespace', 'name', 'path', 'deploymentType'].all(key, ref[?key].orValue('') == was[?key].orValue('')))))
    reason: Forbidden
    message: >-
      removing a manifest from a family ClusterProfile uninstalls it from every tenant cluster:
      to do so, first annotate the profile with services.kube-dc.com/confirm-delete=<its name>
  - expression: >-
      variables.deleting || oldObject.spec.?dependsOn.orValue([]).all(name, name in object.?spec.?dependsOn.orValue([]))
    reason: Forbidden
    message: >-
      dropping a dependency of a family ClusterProfile can uninstall it from every tenant cluster:
      to do so, first annotate the profile with services.kube-dc.com/confirm-delete=<its name>
  - expression: >-
      variables.deleting || oldObject.spec.?stopMatchingBehavior.orValue('') != 'LeavePolicies' ||
      object.?spec.?stopMatchingBehavior.orValue('') == 'LeavePolicies'
    reason: Forbidden
    message: >-
      without stopMatchingBehavior LeavePolicies, a cluster that loses its family label loses its databases:
      to change it, first annotate the profile with services.kube-dc.com/confirm-delete=<its name>
  - expression: >-
      variables.deleting || object.?spec.?clusterSelector.orValue({}) == oldObject.spec.clusterSelector ||
      ([oldObject, object].all(profile, profile.?spec.?stopMatchingBehavior.orValue('') == 'LeavePolicies') &&
        (object.spec.?clusterSelector.?matchLabels.orValue({}).exists(key, key.startsWith('family.services.kube-dc.com/')) ||
         object.spec.?clusterSelector.?matchExpressions.orValue([]).exists(e, e.key.startsWith('family.services.kube-dc.com/'))))
    reason: Forbidden
    message: >-
      the selector of a family ClusterProfile may change only under stopMatchingBehavior LeavePolicies,
      and must keep a label under family.services.kube-dc.com/
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: family-clusterprofile-deletion-protection
spec:
  policyName: family-clusterprofile-deletion-protection
  validationActions: [Deny]
