# The shipped catalog for a stock Kube-DC, with the test's addresses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components:
- components/tenant-cluster-example
patches:
- target: {kind: ClusterProfile, name: service-operator-.*|service-family-.*}
  patch: |
    - {op: replace, path: /spec/helmCharts/0/repositoryURL, value: "http://${CHARTS}"}
- target: {kind: ProviderProfile}
  patch: |
    - {op: replace, path: /spec/defaultEgressProbeURLs, value: ["https://s3.default.svc/"]}
- target: {kind: ManagedServicePlan}
  patch: |
    - {op: replace, path: /spec/backup/objectStoreEndpoint, value: "https://s3.default.svc"}
    # No run of the test falls into the window.
    - {op: replace, path: /spec/maintenance/day, value: ${DAY}}
${PATCHES}
