apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServicePlan
metadata:
  name: postgresql-tenant-small
  annotations:
    services.kube-dc.com/console: enabled
    services.kube-dc.com/postgresql-monitoring: none
spec:
  classRef:
    name: postgresql
  revision: "1"
  description: A small PostgreSQL instance.
  engineVersion: "17"
  allowedImages:
  - ghcr.io/cloudnative-pg/postgresql:17.12-system-trixie
  minIsolation: TenantCluster
  allowedPlacementModes: [TenantCluster]
  allowedConnectivityClasses: [tenant-native]
  requiredCapabilities: [projectObjectStore]
  allowedDeletionPolicies: [Retain, SnapshotAndDelete, Delete]
  maxInstancesPerProject: 5
  topology: {minInstances: 1, maxInstances: 2, defaultInstances: 1}
  capacity:
    cpu: 500m
    memory: 1Gi
    storage: 5Gi
    maxStorage: 50Gi
    storageClass: standard
    computeBounds: {minCPU: 250m, maxCPU: "2", minMemory: 512Mi, maxMemory: 4Gi}
  backup:
    enabled: true
    objectStoreSource: ProjectBucketClaim
    objectStoreEndpoint: https://s3.example.com
    schedule: 0 2 * * *
    retentionDays: 14
  maintenance: {day: Sun, startHour: 3, durationMinutes: 120}
  support:
    responsibilityText: >-
      The database runs in your cluster. Its node capacity, health and network
      are yours to look after, and the platform collects no metrics from it
      and sends you no alerts.
