apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceFamilyBundle
metadata:
  name: example
spec:
  minRunnerVersion: 0.1.0
  minAdapterVersion: 1
