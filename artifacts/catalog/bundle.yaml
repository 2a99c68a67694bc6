apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceFamilyBundle
metadata:
  name: postgresql
spec:
  minRunnerVersion: 0.2.0
  minAdapterVersion: 3
  backupMethod: InTree
