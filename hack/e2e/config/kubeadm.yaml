apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.244.0.1}
nodeRegistration: {name: e2e, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
# Without a version, kubeadm looks one up on the internet.
kubernetesVersion: v@KUBERNETES@
certificatesDir: "@STATE@/pki"
networking: {serviceSubnet: 10.96.0.0/24}
apiServer:
  # The name by which the hub reaches this cluster as a tenant's.
  certSANs: [db-cluster-cp.acme-prod.svc]
