# What Kube-DC gives a Project, and the workload that will use its databases.
apiVersion: v1
kind: Namespace
metadata:
  name: acme-prod
  labels: {kube-dc.com/project: ""}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: admin, namespace: acme-prod}
rules:
- apiGroups: [k8s.kube-dc.com]
  resources: [kdcclusters]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: admin, namespace: acme-prod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "acme:org-admin"}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: shop, namespace: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: shop, namespace: shop}
spec:
  serviceAccountName: shop
  terminationGracePeriodSeconds: 0
  containers:
  - {name: shop, image: "${IMAGE}", command: [sleep, infinity]}
