apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedService
metadata: {name: "${NAME}"}
spec:
  classRef: {name: postgresql}
  planRef: {name: postgresql-tenant-dev}
  placement:
    clusterRef: {name: db-cluster}
  connectivity:
    classRef: {name: tenant-native}
  parameters: {database: shop, owner: shopkeeper}
  deletionProtection: true
