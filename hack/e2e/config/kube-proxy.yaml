apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "@STATE@/kube/super-admin.conf"}
mode: iptables
clusterCIDR: 10.244.0.0/16
oomScoreAdj: 0
# Zeros leave the host's connection tracking as it is.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
