# Copy this folder to tenant-cluster-<provider> and edit provider.yaml. Change
# anything else, such as a plan's sizes, with patches here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- provider.yaml
components:
- ../tenant-cluster
replacements:
- source: {kind: ConfigMap, name: provider, fieldPath: data.volumesOutliveWorkers}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.storageClasses.0.outlivesWorker]
- source: {kind: ConfigMap, name: provider, fieldPath: data.minWorkerCPU}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.minWorkerCPU]
- source: {kind: ConfigMap, name: provider, fieldPath: data.minWorkerMemory}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.minWorkerMemory]
- source: {kind: ConfigMap, name: provider, fieldPath: data.instanceCPU}
  targets:
  - select: {kind: ManagedServicePlan}
    fieldPaths: [spec.capacity.cpu]
- source: {kind: ConfigMap, name: provider, fieldPath: data.instanceMemory}
  targets:
  - select: {kind: ManagedServicePlan}
    fieldPaths: [spec.capacity.memory]
