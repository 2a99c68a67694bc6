# Take the UID from: kubectl get kdccluster db-cluster -o jsonpath='{.metadata.uid}'
apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceDataPlaneGrant
metadata:
  name: example
spec:
  kdcCluster:
    name: db-cluster
    uid: 00000000-0000-4000-8000-000000000000
  families: [postgresql]
  disclosure: ProjectCredentialsToClusterAdministrators
