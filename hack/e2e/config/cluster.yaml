# For kubectl exec and kubectl logs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-api-admin
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: kube-apiserver-kubelet-client}
---
# This binding alone makes admin.conf an administrator, as under Kamaji.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeadm:cluster-admins
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "kubeadm:cluster-admins"}
---
# The test provisions the volumes of these classes. This one is for the hub's etcd.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: platform
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: example.com/tmpfs
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
- matchLabelExpressions: [{key: kubernetes.io/hostname, values: [e2e]}]
---
# As on a stock Kube-DC, a volume stays on its worker.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: kubevirt}
provisioner: example.com/tmpfs
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies:
- matchLabelExpressions: [{key: kubernetes.io/hostname, values: [w1, w2, w3]}]
---
# Every worker can mount these volumes.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: network}
provisioner: example.com/tmpfs
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies:
- matchLabelExpressions: [{key: kubernetes.io/hostname, values: [w1, w2, w3]}]
---
# These volumes cannot grow, and the third worker has none.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fixed}
provisioner: example.com/tmpfs
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
- matchLabelExpressions: [{key: kubernetes.io/hostname, values: [w1, w2]}]
---
apiVersion: v1
kind: Service
metadata:
  name: s3
  namespace: default
spec:
  ports:
  - {name: https, port: 443}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: s3
  namespace: default
  labels:
    kubernetes.io/service-name: s3
addressType: IPv4
ports:
- {name: https, port: 8443}
endpoints:
- addresses: [10.244.0.1]
