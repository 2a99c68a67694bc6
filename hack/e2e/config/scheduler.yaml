apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: "@STATE@/kube/scheduler.conf"}
leaderElection: {leaderElect: false}
# A pod runs on a worker only if its volume must be there. So the workers hold nothing but databases,
# and killing one leaves the hub, the runner and the operator alone.
profiles:
- plugins:
    score:
      enabled: [{name: NodeAffinity, weight: 100}]
  pluginConfig:
  - name: NodeAffinity
    args:
      addedAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [e2e]}]
