{{/*
Each authority, with the certificates that it signs and their host names. A
name here is also the common name, and the name of the Secret. etcd has an
authority of its own because it admits any client that its authority has signed.
*/}}
{{- define "servicehub.authorities" -}}
servicehub-ca:
  servicehub-tls: [servicehub.{{ .Release.Namespace }}.svc]
{{- if not .Values.etcd.external.servers }}
servicehub-etcd-ca:
  servicehub-etcd-client: []
  servicehub-etcd-member:
  {{- range $i := until (int .Values.etcd.members) }}
  - {{ include "servicehub.etcdHost" (list $ $i) }}
  {{- end }}
  {{- if .Values.snapshots.enabled }}
  servicehub-snapshotter: [servicehub-snapshotter.{{ .Release.Namespace }}.svc]
  {{- end }}
{{- end }}
{{- end }}
