apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedService
metadata:
  name: billing-db
spec:
  classRef:
    name: postgresql
  planRef:
    name: postgresql-tenant-dev
  placement:
    mode: TenantCluster
    clusterRef:
      name: db-cluster
  connectivity:
    classRef:
      name: tenant-native
  engineVersion: "17"
  topology:
    instances: 1
  compute:
    cpu: "2"
    memory: 4Gi
  storage:
    size: 20Gi
  parameters:
    database: billing
    owner: billing
    backup:
      schedule: 30 1 * * *
      retentionDays: 14
    postgresql:
      parameters:
        max_connections: "200"
  deletionPolicy: Retain
  deletionProtection: true
