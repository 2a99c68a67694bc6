# The registrar creates the planes that run services. A plane that an operator creates,
# such as for a load test, is only a record: the hub never connects to its cluster.
apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceDataPlane
metadata:
  name: dp-00000000-0000-4000-8000-000000000001
spec:
  source:
    namespace: example
    name: db-cluster
    uid: 00000000-0000-4000-8000-000000000001
  allowedProjects: [example]
  families: [postgresql]
  storageBudgets:
  - class: standard
    size: 256Gi
