image: {pullPolicy: Never}
registrar: {enabled: true}
admissionPolicy:
  operatorGroups: [platform-operators, "system:masters"]
projects:
- {namespace: acme-prod, admins: ["acme:org-admin"]}
hub:
  # New bucket keys and a deleted namespace are noticed at this pace.
  extraArgs: [--heartbeat-timeout=30s]
  # Small requests leave the node's two cores to the databases.
  resources: &small
    requests: {cpu: 10m}
etcd:
  image: localhost/e2e/etcd:1
  resources: *small
runner:
  resources: *small
