# Bind this cluster-wide to the groups named in the hub's --operator-groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:operator
rules:
- apiGroups: [services.kube-dc.com]
  resources:
  - connectivityclasses
  - managedserviceclasses
  - managedserviceplans
  - providerprofiles
  - servicedataplanes
  - servicefamilybundles
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [services.kube-dc.com]
  resources:
  - dataplanes
  - dispositions
  - managedservices
  - servicebackups
  - servicebindings
  - servicedataplanegrants
  - servicedeployments
  - servicedispositions
  - serviceoperations
  verbs: [get, list, watch]
# An operator annotates a service to make it adopt a catalog revision, and
# annotates an operation to approve it.
- apiGroups: [services.kube-dc.com]
  resources: [managedservices, serviceoperations]
  verbs: [patch]
# kubectl dataplane rollout creates MinorUpgrade operations.
- apiGroups: [services.kube-dc.com]
  resources: [serviceoperations]
  verbs: [create]
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanes/status, servicedispositions/status]
  verbs: [get, update, patch]
---
# Reports hold free text that tenants wrote, so reading them takes a separate
# role. Do not give it to tools that act on what they read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:report-reader
rules:
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanereports]
  verbs: [get, list, watch]
