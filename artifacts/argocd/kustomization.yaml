# Adds servicehub's health check to the ConfigMap argocd-cm of an Argo CD installation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: argocd-cm
  behavior: merge
  options: {disableNameSuffixHash: true}
  files:
  - resource.customizations.health.services.kube-dc.com_ManagedService=health.lua
  - resource.customizations.health.services.kube-dc.com_ManagedServiceClass=health.lua
  - resource.customizations.health.services.kube-dc.com_ManagedServicePlan=health.lua
  - resource.customizations.health.services.kube-dc.com_ServiceBinding=health.lua
  - resource.customizations.health.services.kube-dc.com_ServiceDataPlaneGrant=health.lua
  - resource.customizations.health.services.kube-dc.com_ServiceOperation=health.lua
