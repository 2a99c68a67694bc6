apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:hub
rules:
# Admission: namespace lifecycle, quotas, and the cluster's policies and webhooks.
- apiGroups: [""]
  resources: [namespaces, resourcequotas]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [update]
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  verbs: [get, list, watch]
# Bindings nominate the Projects that a user sees in serviceprojects.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles, rolebindings, roles]
  verbs: [get, list, watch]
# The cluster binding. A KdcCluster carries the tenant's opt-in, so the hub may only read it.
- apiGroups: [k8s.kube-dc.com]
  resources: [kdcclusters]
  verbs: [get, list, watch]
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [kamajicontrolplanes]
  verbs: [get, list, watch]
- apiGroups: [kamaji.clastix.io]
  resources: [tenantcontrolplanes]
  verbs: [get, list, watch]
# The hub patches a CAPI Cluster to set its family labels.
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch, patch]
- apiGroups: [config.projectsveltos.io]
  resources: [clusterprofiles]
  verbs: [get, list, watch]
# Admin kubeconfigs, and each Project's backup bucket.
- apiGroups: [objectbucket.io]
  resources: [objectbucketclaims]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
# A bucket claim's ConfigMap, and the parameters of admission policies.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: servicehub:hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicehub:hub"}
subjects:
- {kind: ServiceAccount, name: servicehub, namespace: kube-dc-services}
---
# The hub makes its signing key on first start.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: servicehub:signing-key
  namespace: kube-dc-services
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: servicehub:signing-key
  namespace: kube-dc-services
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "servicehub:signing-key"}
subjects:
- {kind: ServiceAccount, name: servicehub, namespace: kube-dc-services}
