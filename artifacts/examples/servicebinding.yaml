apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceBinding
metadata:
  name: billing-db-owner
spec:
  serviceRef:
    name: billing-db
  role: owner
  consumer:
    kind: ServiceAccount
    name: billing
    # A namespace in the tenant cluster.
    namespace: billing
  delivery:
    mode: DataPlaneLocalSecret
    secretName: billing-db
    endpointName: read-write
