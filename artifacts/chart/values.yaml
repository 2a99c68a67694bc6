image:
  # The repository of the images "apiserver", "runner" and "console". The default
  # is what "make image" uses; set it to where you pushed them.
  repository: localhost/servicehub
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the Helm release's namespace, for the hub, etcd and the console.
  pullSecrets: []

registrar:
  # Whether the hub registers clusters. It handles withdrawals, retirements and
  # lost planes even when this is false.
  enabled: false
  # The grace period after a withdrawal, as a Go duration. Empty means 72 hours.
  # With 0s, a plane retires at once.
  revocationGrace: ""

# How long a finished operation is kept, as a Go duration. Empty means 720 hours.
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
  # true: cert-manager issues and renews the certificates. false: a Job makes
  # those that are missing, before each install and upgrade.
  certManager: false

hub:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 6Gi}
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
    # If servers are listed here, the chart runs no etcd of its own.
    servers: []
    # A Secret with ca.crt, tls.crt and tls.key.
    tlsSecret: ""

snapshots:
  # Whether a pod, the snapshotter, takes snapshots of etcd.
  enabled: true
  interval: 1h
  keep: 24
  # The claim that the chart creates. It must hold one snapshot more than "keep".
  storage:
    size: 20Gi
    # Empty means etcd.storage.className.
    className: ""
  # A PersistentVolumeClaim of your own, in place of that one. ReadWriteOnce is enough.
  claimName: ""
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}

restore:
  # A file on the snapshots' volume. An upgrade with this set stops the hub and replaces
  # the data of every etcd member. Pass it with --set, for one upgrade only.
  snapshot: ""

encryption:
  # A Secret with an EncryptionConfiguration under the key config.yaml.
  secretName: ""

audit:
  # The rules of an audit Policy. If there are any, the hub writes audit events to its standard output.
  rules: []

monitoring:
  # A ServiceMonitor and a PrometheusRule, with these labels.
  prometheusOperator: false
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false

console:
  # Whether the web console runs, as a Deployment with no rights of its own.
  enabled: false
  # The address that users open, such as https://databases.example.com. Route it
  # to port 80 of the Service servicehub-console, through a proxy that ends TLS.
  url: ""
  oidc:
    # An issuer that the management cluster's API server trusts.
    issuerURL: ""
    # A client of that issuer, with the redirect URI <url>/callback. The API server must accept it as an audience.
    clientID: ""
    # A Secret with the key client-secret. A public client has none.
    clientSecretName: ""
    # A ConfigMap with the key ca.crt, if the issuer's certificate is not publicly trusted.
    caConfigMapName: ""
    # Asked for beside openid. Some providers need "groups", and "offline_access" to refresh a token.
    scopes: [profile, email]
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# The runner's Deployment, which Sveltos delivers to tenant clusters.
runner:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
