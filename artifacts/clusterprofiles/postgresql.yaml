# Delivers CloudNativePG to the clusters that have none of their own, except those of postgresql-early.yaml.
# Upgrade this profile once that one has proved itself.
apiVersion: config.projectsveltos.io/v1beta1
kind: ClusterProfile
metadata:
  name: service-operator-postgresql
spec:
  clusterSelector:
    matchExpressions:
    - {key: family.services.kube-dc.com/postgresql.operator, operator: Exists}
  # The default would uninstall the operator from under its databases.
  stopMatchingBehavior: LeavePolicies
  syncMode: Continuous
  helmCharts:
  - repositoryName: cnpg
    repositoryURL: https://cloudnative-pg.github.io/charts
    chartName: cnpg/cloudnative-pg
    # CloudNativePG 1.30.2. Stay below 1.32, which drops in-tree object-store backups.
    chartVersion: 0.29.2
    releaseName: cnpg
    releaseNamespace: cnpg-system
    helmChartAction: Install
    options:
      upgradeOptions: {resetValues: true}
    # The runner knows the platform's operator by these annotations. The hub renews the label to have it delivered again.
    values: |
      commonAnnotations:
        services.kube-dc.com/delivery: '{{ index .Cluster.metadata.labels "family.services.kube-dc.com/postgresql.operator" }}'
      podAnnotations:
        services.kube-dc.com/delivery: platform
      config:
        data:
          # Otherwise each upgrade of the operator restarts every database.
          ENABLE_INSTANCE_MANAGER_INPLACE_UPDATES: "true"
