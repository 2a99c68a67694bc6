# Each test compares all that fires, so it also fails if another rule fires by mistake.
rule_files: [../../artifacts/chart/files/monitoring/alerts.yaml]
tests:
- name: a service that stays unready fires after a quarter of an hour, until it recovers
  interval: 1m
  input_series:
  - &up {series: 'up{job="servicehub"}', values: 1x40}
  - {series: kdc_services_unready_services, values: 1x20 0x20}
  - {series: kdc_services_longest_unready_seconds, values: 0+60x20 0x20}
  promql_expr_test:
  - {eval_time: 15m, expr: &firing 'count by (alertname, reason) (ALERTS{alertstate="firing"})'}
  - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="ServicehubServicesNotReady"}', value: 1}]}
  - {eval_time: 21m, expr: *firing}

- name: services that are only starting never fire
  interval: 1m
  input_series:
  - *up
  - {series: kdc_services_unready_services, values: 5x40}
  - {series: kdc_services_longest_unready_seconds, values: 90x40}
  promql_expr_test:
  - {eval_time: 40m, expr: *firing}

- name: failing backups fire once for each reason, however many replicas report them
  interval: 1m
  input_series:
  - *up
  - {series: 'kdc_services_services_with_failing_backups{reason="ArchivingFailing", pod="a"}', values: 2x40}
  - {series: 'kdc_services_services_with_failing_backups{reason="ArchivingFailing", pod="b"}', values: 2x40}
  - {series: 'kdc_services_services_with_failing_backups{reason="BackupFailing", pod="a"}', values: 1x10 0x30}
  promql_expr_test:
  - {eval_time: 14m, expr: *firing}
  - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="ServicehubBackupsFailing", reason="ArchivingFailing"}', value: 1}]}
