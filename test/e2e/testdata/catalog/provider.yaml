apiVersion: v1
kind: ConfigMap
metadata:
  name: provider
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  name: e2e
  storageClass: standard
  storageBudget: 20Gi
  egressProbeURL: https://s3.default.svc/
  objectStoreEndpoint: https://s3.default.svc
  hubNamespace: kube-dc-services
