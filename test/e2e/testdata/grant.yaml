apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceDataPlaneGrant
metadata: {name: db-cluster}
spec:
  kdcCluster: {name: db-cluster, uid: "${UID}"}
  families: [postgresql]
  disclosure: ProjectCredentialsToClusterAdministrators
