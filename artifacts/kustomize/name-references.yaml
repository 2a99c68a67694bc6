nameReference:
- group: services.kube-dc.com
  kind: ManagedService
  fieldSpecs:
  - {group: services.kube-dc.com, kind: ManagedService, path: metadata/annotations/services.kube-dc.com\/confirm-delete}
  - {group: services.kube-dc.com, kind: ServiceBinding, path: spec/serviceRef/name}
  - {group: services.kube-dc.com, kind: ServiceOperation, path: spec/serviceRef/name}
- group: k8s.kube-dc.com
  kind: KdcCluster
  fieldSpecs:
  - {group: services.kube-dc.com, kind: ManagedService, path: spec/placement/clusterRef/name}
  - {group: services.kube-dc.com, kind: ServiceDataPlaneGrant, path: spec/kdcCluster/name}
  - {group: services.kube-dc.com, kind: ServiceOperation, path: spec/restore/target/placement/clusterRef/name}
- group: services.kube-dc.com
  kind: ManagedServiceClass
  fieldSpecs:
  - {group: services.kube-dc.com, kind: ManagedService, path: spec/classRef/name}
  - {group: services.kube-dc.com, kind: ManagedServicePlan, path: spec/classRef/name}
- group: services.kube-dc.com
  kind: ManagedServicePlan
  fieldSpecs:
  - {group: services.kube-dc.com, kind: ManagedService, path: spec/planRef/name}
  - {group: services.kube-dc.com, kind: ServiceOperation, path: spec/restore/target/planRef/name}
