# Anyone who can sign in may see the published plans, and ask which Projects are theirs.
# The hub shows a user only the Projects whose services they may list.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:offering-reader
rules:
- apiGroups: [services.kube-dc.com]
  resources: [serviceofferings]
  verbs: [get, list, watch]
- apiGroups: [services.kube-dc.com]
  resources: [serviceprojects]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: servicehub:offering-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicehub:offering-reader"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
