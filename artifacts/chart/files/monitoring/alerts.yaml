# Prometheus rules. They expect the hub's replicas under job="servicehub".
groups:
- name: servicehub-hub
  rules:
  - alert: ServicehubDown
    expr: absent(up{job="servicehub"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No replica of the hub answers. No namespace of the cluster can finish deleting."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubdown
  - alert: ServicehubAPIErrors
    expr: sum(rate(apiserver_request_total{job="servicehub", code=~"5.."}[5m])) / sum(rate(apiserver_request_total{job="servicehub"}[5m])) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The hub fails {{ $value | humanizePercentage }} of its requests."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubapierrors
  - alert: ServicehubNoLeader
    expr: max(kdc_services_leader) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No replica runs the controllers."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubnoleader
  - alert: ServicehubLoopStalled
    expr: max by (loop) (kdc_services_loop_busy_seconds) > 120
    labels: {severity: warning}
    annotations:
      summary: "The loop {{ $labels.loop }} is stuck in one reconcile."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubloopstalled
  - alert: ServicehubLoopFailing
    expr: sum by (loop) (rate(kdc_services_loop_failures_total[5m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "The loop {{ $labels.loop }} keeps failing."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubloopfailing
  - alert: ServicehubQueueBacklog
    expr: max by (loop) (kdc_services_queue_depth) > 100
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} keys wait for the loop {{ $labels.loop }}."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubqueuebacklog
- name: servicehub-planes
  rules:
  - alert: ServicehubPreflightFailing
    expr: min(kdc_services_registrar_preflight_ok) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "No cluster can be registered or reinstated, while grace periods run on."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubpreflightfailing
  - alert: ServicehubPlanesUnhealthy
    expr: max(kdc_services_planes{phase="Suspended"}) + max(kdc_services_planes_degraded) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} planes are Suspended or fail a check."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubplanesunhealthy
  - alert: ServicehubRevokingPlaneHoldsInstances
    expr: max(kdc_services_planes_revoking_with_instances) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} Revoking planes hold instances, which their deadline will detach for good."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubrevokingplaneholdsinstances
  - alert: ServicehubRevocationImminent
    expr: min(kdc_services_revocation_remaining_seconds) < 6 * 3600
    labels: {severity: critical}
    annotations:
      summary: "A Revoking plane detaches its instances in {{ $value | humanizeDuration }}."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubrevocationimminent
  - alert: ServicehubRetirementStalled
    expr: max(kdc_services_planes_retirement_stalled) > 0
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} retiring planes still wait for their clusters' receipts."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubretirementstalled
  - alert: ServicehubRemoteReleasePending
    expr: max(kdc_services_planes_release_pending) > 0
    for: 24h
    labels: {severity: info}
    annotations:
      summary: "{{ $value }} ended planes may have left the hub's trust bundle in their clusters."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubremotereleasepending
  - alert: ServicehubOutcomeUnknown
    expr: max(kdc_services_dispositions_unresolved{outcome="RemoteOutcomeUnknown"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} instances of unknown fate hold their names and capacity."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehuboutcomeunknown
  - alert: ServicehubUnverifiableInstructions
    expr: max(kdc_services_planes_with_unverifiable_instructions) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} clusters hold instances that the hub has no record of."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubunverifiableinstructions
  - alert: ServicehubLedgerDrift
    expr: max by (kind) (max_over_time(kdc_services_ledger_drift[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: "An audit found the ledger and the dispositions to differ ({{ $labels.kind }})."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubledgerdrift
- name: servicehub-services
  rules:
  - alert: ServicehubServicesNotReady
    # A large fleet always has some service that is starting, so the count alone would never clear.
    expr: max(kdc_services_unready_services) and max(kdc_services_longest_unready_seconds) > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} services are not Ready, at least one of them for a quarter of an hour."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubservicesnotready
  - alert: ServicehubBackupsFailing
    expr: max by (reason) (kdc_services_services_with_failing_backups) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The backups of {{ $value }} services fail ({{ $labels.reason }})."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubbackupsfailing
- name: servicehub-storage
  rules:
  - alert: ServicehubRecordUnreadable
    expr: max by (key) (kdc_services_unreadable_record or kdc_services_ledger_unreadable_record) > 0
    labels: {severity: critical}
    annotations:
      summary: "The hub cannot read the record {{ $labels.key }}."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubrecordunreadable
  - alert: ServicehubEtcdMemberDown
    expr: max(kdc_services_etcd_unreachable_members) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} members of the hub's etcd do not answer."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubetcdmemberdown
  - alert: ServicehubEtcdNearQuota
    expr: max(kdc_services_etcd_size_bytes / kdc_services_etcd_quota_bytes) > 0.8
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The hub's etcd takes {{ $value | humanizePercentage }} of its quota."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubetcdnearquota
  - alert: ServicehubEtcdFull
    expr: max(kdc_services_etcd_quota_alarm) == 1
    labels: {severity: critical}
    annotations:
      summary: "The hub's etcd refuses writes for lack of space."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubetcdfull
  - alert: ServicehubSnapshotsOff
    expr: max(kdc_services_snapshot_interval_seconds) == 0 or absent(kdc_services_snapshot_interval_seconds)
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "Nothing takes snapshots of the hub's etcd."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubsnapshotsoff
  - alert: ServicehubSnapshotOld
    expr: min(kdc_services_snapshot_age_seconds) > 2 * max(kdc_services_snapshot_interval_seconds)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The newest snapshot is more than two intervals old."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubsnapshotold
  - alert: ServicehubGrantsToConfirm
    expr: max(kdc_services_grants_to_confirm) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} grants came back with a restore, and may have been withdrawn."
      runbook_url: https://github.com/servicehub/servicehub/blob/main/docs/operators/runbook.md#servicehubgrantstoconfirm
