apiVersion: v1
kind: ConfigMap
metadata:
  name: provider
  annotations:
    # Read by the component, and left out of its output.
    config.kubernetes.io/local-config: "true"
data:
  # The label kube-dc.com/infrastructure-provider of the tenants' CAPI Clusters.
  name: example
  # A StorageClass of every tenant cluster, and how much of it services may take in each.
  storageClass: standard
  storageBudget: 256Gi
  # Where tenant workers pull images. A cluster that cannot reach it takes no services.
  egressProbeURL: https://registry.example.com/v2/
  # HTTPS, with a publicly trusted certificate.
  objectStoreEndpoint: https://s3.example.com
  # The namespace of the Helm release.
  hubNamespace: kube-dc-services
