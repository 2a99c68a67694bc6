# What Kube-DC, Cluster API and Kamaji make of a cluster. Each object here is
# owned by the one before it.
apiVersion: k8s.kube-dc.com/v1alpha1
kind: KdcCluster
metadata: {name: db-cluster, namespace: acme-prod}
spec: {version: v1.34.3, enableClusterAPI: true}
status: {phase: Ready, controlPlaneReady: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: db-cluster
  namespace: acme-prod
  labels: {kube-dc.com/infrastructure-provider: example}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KamajiControlPlane, name: db-cluster-cp}
status:
  phase: Provisioned
  initialization: {controlPlaneInitialized: true, infrastructureProvisioned: true}
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha2
kind: KamajiControlPlane
metadata:
  name: db-cluster-cp
  namespace: acme-prod
  labels: {cluster.x-k8s.io/cluster-name: db-cluster}
spec: {version: v1.34.3}
status: {ready: true}
---
apiVersion: kamaji.clastix.io/v1alpha1
kind: TenantControlPlane
metadata: {name: db-cluster-cp, namespace: acme-prod}
spec:
  networkProfile: {port: 6443}
status:
  controlPlaneEndpoint: 10.244.0.1:6443
  kubeconfig:
    admin: {secretName: db-cluster-cp-admin-kubeconfig}
  kubernetesResources:
    version: {status: Ready, version: v1.34.3}
---
apiVersion: v1
kind: Secret
metadata:
  name: db-cluster-cp-admin-kubeconfig
  namespace: acme-prod
  labels:
    kamaji.clastix.io/name: db-cluster-cp
    kamaji.clastix.io/component: admin-kubeconfig
data: {admin.svc: "${KUBECONFIG}"}
---
# The tenant's control plane is the management cluster's own.
apiVersion: v1
kind: Service
metadata: {name: db-cluster-cp, namespace: acme-prod}
spec:
  ports:
  - {name: kube-apiserver, port: 6443}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-cluster-cp
  namespace: acme-prod
  labels: {kubernetes.io/service-name: db-cluster-cp}
addressType: IPv4
ports:
- {name: kube-apiserver, port: 6443}
endpoints:
- addresses: [10.244.0.1]
---
# Sveltos reaches the cluster through Cluster API's Secret.
apiVersion: v1
kind: Secret
metadata: {name: db-cluster-kubeconfig, namespace: acme-prod}
data: {value: "${KUBECONFIG}"}
