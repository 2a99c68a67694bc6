# These values fit a stock Kube-DC, whose workers have 1 CPU, 2Gi and local volumes.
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
  storageClass: kubevirt
  storageBudget: 256Gi
  # Only if another worker can mount a volume once its own is gone. A drain then evicts a service's only instance.
  volumesOutliveWorkers: "false"
  # The least that the average worker must have allocatable, which is less than its size.
  minWorkerCPU: 750m
  minWorkerMemory: 1280Mi
  # What an instance gets unless its service asks for something else. It must fit on one worker.
  instanceCPU: 500m
  instanceMemory: 1Gi
  # Where tenant workers pull images. A cluster that cannot reach it takes no services.
  egressProbeURL: https://registry.example.com/v2/
  # HTTPS, with a publicly trusted certificate.
  objectStoreEndpoint: https://s3.example.com
  # The namespace of the Helm release.
  hubNamespace: kube-dc-services
