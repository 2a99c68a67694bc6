# The catalog for tenant clusters, fitted to the ConfigMap "provider" of the
# component that includes it. See ../tenant-cluster-example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- ../../catalog
- ../../clusterprofiles
patches:
# The sandbox's volumes outlive their workers. A provider's do only if its own component says so.
- target: {kind: ProviderProfile}
  patch: |
    - {op: replace, path: /spec/storageClasses/0/outlivesWorker, value: false}
replacements:
- source: {kind: ConfigMap, name: provider, fieldPath: data.name}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [metadata.name, spec.provider, spec.kubernetesAccess.capiProvider]
- source: {kind: ConfigMap, name: provider, fieldPath: data.storageClass}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.storageClasses.0.name]
  - select: {kind: ManagedServicePlan}
    fieldPaths: [spec.capacity.storageClass]
- source: {kind: ConfigMap, name: provider, fieldPath: data.storageBudget}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.storageClasses.0.planeStorageBudget]
- source: {kind: ConfigMap, name: provider, fieldPath: data.egressProbeURL}
  targets:
  - select: {kind: ProviderProfile}
    fieldPaths: [spec.defaultEgressProbeURLs.0]
- source: {kind: ConfigMap, name: provider, fieldPath: data.objectStoreEndpoint}
  targets:
  - select: {kind: ManagedServicePlan}
    fieldPaths: [spec.backup.objectStoreEndpoint]
- source: {kind: ConfigMap, name: provider, fieldPath: data.hubNamespace}
  targets:
  - select: {kind: ClusterProfile, name: service-runner}
    fieldPaths: ["spec.policyRefs.[name=service-runner].namespace"]
