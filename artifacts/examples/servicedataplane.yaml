# The registrar makes the planes that run services. One that an operator makes
# is only a record, such as for a load test: the hub never connects to it.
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
