apiVersion: v1
kind: Namespace
metadata:
  name: kube-dc-services
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: servicehub
  namespace: kube-dc-services
