# Delivers the PostgreSQL family to each cluster that the registrar selects for it.
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata:
  name: service-family-postgresql
spec:
  clusterSelector:
    matchLabels:
      family.services.kube-dc.com/postgresql: enabled
  # The default would uninstall the engine operator's CRDs, which deletes every database.
  stopMatchingBehavior: LeavePolicies
  syncMode: Continuous
  helmCharts:
  - repositoryName: cnpg
    repositoryURL: https://cloudnative-pg.github.io/charts
    chartName: cnpg/cloudnative-pg
    # CloudNativePG 1.30. Stay below 1.32, which drops in-tree object-store backups.
    chartVersion: 0.29.0
    values: |
      image:
        tag: 1.30.2
    releaseName: cnpg
    releaseNamespace: cnpg-system
    helmChartAction: Install
  policyRefs:
  # The runner's manifests. Without a namespace, Sveltos would read them from the tenant's own Project.
  - kind: ConfigMap
    namespace: kube-dc-services
    name: service-runner
    deploymentType: Remote
