image:
  # Holds the images "apiserver" and "runner". The default is the name that
  # "make image" gives them; set it to where you pushed them.
  repository: localhost/servicehub
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace, for the hub and etcd.
  pullSecrets: []

registrar:
  # Register clusters. Withdrawal, retirement and loss run either way.
  enabled: false
  # A Go duration. Empty keeps the hub's 72 hours, and 0s retires at once.
  revocationGrace: ""

# How long a finished operation is kept, as a Go duration. Empty keeps the hub's 720 hours.
operationRetention: ""

admissionPolicy:
  # Groups that may resolve dispositions, declare a plane lost and set family
  # labels. Each is also bound to the ClusterRole servicehub:operator.
  operatorGroups: ["system:masters"]

# Gives the Project roles to groups, in namespaces that exist:
#   - namespace: acme-prod
#     admins: ["acme:org-admin"]
#     developers: ["acme:developers"]
#     readers: []
projects: []

certificates:
  # true: cert-manager issues and renews them. false: the chart makes them once
  # and keeps them, which needs a Helm that can read the cluster.
  certManager: false

hub:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

etcd:
  # 1 or 3. Fixed for the life of the volumes.
  members: 3
  image: quay.io/coreos/etcd:v3.7.4
  storage:
    size: 8Gi
    # Empty means the cluster's default.
    className: ""
  quotaBytes: 2147483648
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 3Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  external:
    # With servers here, the chart runs no etcd.
    servers: []
    # A Secret with ca.crt, tls.crt and tls.key.
    tlsSecret: ""

snapshots:
  # A PersistentVolumeClaim that every hub pod can write, which on several
  # nodes means ReadWriteMany. Without one, no snapshots are taken.
  claimName: ""
  interval: 1h
  keep: 24

restore:
  # A file on that claim. An upgrade with this set stops the hub and replaces
  # the data of every etcd member. Pass it with --set, for one upgrade only.
  snapshot: ""

encryption:
  # A Secret with an EncryptionConfiguration under the key config.yaml.
  secretName: ""

audit:
  # The rules of an audit Policy. With any, the hub writes audit events to its standard output.
  rules: []

monitoring:
  # A ServiceMonitor and a PrometheusRule, with these labels.
  prometheusOperator: false
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false

# The runner's Deployment, which Sveltos delivers to tenant clusters.
runner:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
