# That release's catalog did not fit a stock Kube-DC, and its image is no longer built.
- target: {kind: ProviderProfile}
  patch: |
    - {op: replace, path: /spec/minWorkerCPU, value: 750m}
    - {op: replace, path: /spec/minWorkerMemory, value: 1280Mi}
    - {op: replace, path: /spec/storageClasses/0/name, value: kubevirt}
- target: {kind: ManagedServicePlan}
  patch: |
    - {op: replace, path: /spec/allowedImages, value: ["${IMAGE}"]}
    - {op: replace, path: /spec/capacity/cpu, value: 500m}
    - {op: replace, path: /spec/capacity/memory, value: 1Gi}
    - {op: replace, path: /spec/capacity/storageClass, value: kubevirt}
