# The runner's identity and rights in a tenant cluster.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-dc-service-runner
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runner
  namespace: kube-dc-service-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runner
  namespace: kube-dc-service-runner
rules:
# Messages to and from the hub. The runner-state guard keeps the runner from
# changing the messages that the hub wrote.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: runner
  namespace: kube-dc-service-runner
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: runner
subjects:
- kind: ServiceAccount
  name: runner
  namespace: kube-dc-service-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-dc-service-runner
rules:
# To take the capacity inventory, and to see why an engine's pods do not run.
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
# The in-cluster API probe.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  resourceNames: [kubernetes]
  verbs: [get]
# One namespace per instance. An adoption puts the backup guard's label back on it.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, create, patch, delete]
# Passwords and bucket keys in an instance's namespace, and a binding's Secret
# in whichever namespace it names. The runner cannot list Secrets.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update, patch, delete]
# The PostgreSQL adapter.
- apiGroups: [""]
  resources: [services]
  verbs: [get]
- apiGroups: [postgresql.cnpg.io]
  resources: [clusters]
  verbs: [get, list, watch, create, patch, delete]
# A switchover or a failover is asked for in the Cluster's status.
- apiGroups: [postgresql.cnpg.io]
  resources: [clusters/status]
  verbs: [patch]
- apiGroups: [postgresql.cnpg.io]
  resources: [scheduledbackups, databases]
  verbs: [get, create, patch, delete]
- apiGroups: [postgresql.cnpg.io]
  resources: [backups]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [barmancloud.cnpg.io]
  resources: [objectstores]
  verbs: [create, patch]
# To see whether a change has taken effect, and to bring it to an instance that is down.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, delete]
# To keep the cause of a failed major upgrade, whose pod the operator deletes.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# To keep a replaced engine's volumes, under other claims, until RestoreInPlace has succeeded.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, create]
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [patch]
# To see who installed the operator.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-dc-service-runner
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-dc-service-runner
subjects:
- kind: ServiceAccount
  name: runner
  namespace: kube-dc-service-runner
