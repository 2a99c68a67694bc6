apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedService
metadata: {name: "${NAME}"}
spec:
  classRef: {name: postgresql}
  planRef: {name: "${PLAN}"}
  placement:
    clusterRef: {name: db-cluster}
  connectivity:
    classRef: {name: tenant-native}
  deletionProtection: true
  ${DETAILS}
