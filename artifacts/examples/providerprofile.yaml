apiVersion: services.kube-dc.com/v1alpha1
kind: ProviderProfile
metadata:
  name: example
spec:
  provider: example
  # Only Projects with this label can use the profile.
  projectSelector:
    matchLabels:
      example.com/provider: example
  kubernetesAccess:
    type: KamajiAdminSvc
    capiProvider: example
  storageClasses:
  - name: standard
    expansion: true
    performanceClass: Standard
    planeStorageBudget: 512Gi
  defaultEgressProbeURLs:
  - https://registry.example.com/v2/
  controlPlane: Hosted
  qualifiedFamilies: [postgresql]
  minWorkerCPU: "3"
  minWorkerMemory: 6Gi
