# Delivers the runner to each registered cluster.
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata:
  name: service-runner
spec:
  clusterSelector:
    matchExpressions:
    - {key: family.services.kube-dc.com/servicehub.runner, operator: Exists}
  # The default would delete the runner's namespace, and its records with it.
  stopMatchingBehavior: LeavePolicies
  syncMode: Continuous
  policyRefs:
  # Without a namespace, Sveltos would read the manifests from the tenant's own Project.
  - kind: ConfigMap
    namespace: kube-dc-services
    name: service-runner
    deploymentType: Remote
  # The hub renews the label while the runner is silent. Through this patch, that makes Sveltos deliver everything again.
  patches:
  - target: {kind: Deployment, name: runner}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: runner
        annotations:
          services.kube-dc.com/delivery: '{{ index .Cluster.metadata.labels "family.services.kube-dc.com/servicehub.runner" }}'
