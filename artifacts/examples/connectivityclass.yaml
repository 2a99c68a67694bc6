apiVersion: services.kube-dc.com/v1alpha1
kind: ConnectivityClass
metadata:
  name: example
spec:
  description: Reachable from inside the tenant cluster only.
