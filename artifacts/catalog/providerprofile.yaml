apiVersion: services.kube-dc.com/v1alpha1
kind: ProviderProfile
metadata:
  name: sandbox
spec:
  provider: sandbox
  supportState: Current
  kubernetesAccess:
    type: KamajiAdminSvc
    capiProvider: sandbox
  storageClasses:
  - name: standard
    snapshot: false
    expansion: true
    topologyAware: false
    outlivesWorker: true
    performanceClass: Standard
    planeStorageBudget: 256Gi
  loadBalancer:
    type: None
    qualified: false
  defaultEgressProbeURLs:
  - https://registry.example.com/v2/
  controlPlane: Hosted
  qualifiedFamilies: [postgresql]
  minWorkerCPU: "3"
  minWorkerMemory: 6Gi
