apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- provider.yaml
components:
- ../../../../artifacts/components/tenant-cluster
patches:
- target: {kind: ProviderProfile}
  patch: |
    - {op: replace, path: /spec/minWorkerCPU, value: "1"}
    - {op: replace, path: /spec/minWorkerMemory, value: 2Gi}
- target: {kind: ManagedServicePlan, name: postgresql-tenant-dev}
  patch: |
    - {op: replace, path: /spec/engineVersion, value: "15"}
    - {op: replace, path: /spec/allowedImages, value: ["${IMAGE}"]}
    - {op: replace, path: /spec/capacity/cpu, value: 500m}
    - {op: replace, path: /spec/capacity/memory, value: 512Mi}
    - {op: replace, path: /spec/capacity/storage, value: 1Gi}
