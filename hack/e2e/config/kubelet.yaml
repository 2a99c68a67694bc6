apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: "@STATE@/pki/ca.crt"}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
# Image garbage collection is off: the host may fill the disk, and no image can be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumePluginDir: /run/flex
