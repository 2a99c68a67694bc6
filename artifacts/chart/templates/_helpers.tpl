{{/* Names are fixed, because the APIService and the policies allow only one Helm release per cluster. */}}

{{- define "servicehub.selector" -}}
app.kubernetes.io/name: servicehub
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root context and a program's name. */}}
{{- define "servicehub.image" -}}
{{- $ := first . }}
{{- printf "%s/%s:%s" $.Values.image.repository (last .) ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
{{- end }}

{{/* Takes the root context and a path. Moves a plain manifest to the Helm release's namespace. */}}
{{- define "servicehub.file" -}}
{{- $ := first . }}
{{- $.Files.Get (last .) | required (printf "the chart lacks %s" (last .)) | replace "kube-dc-services" $.Release.Namespace }}
{{- end }}

{{- define "servicehub.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "servicehub.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes the root context and "hub", "etcd" or "console". */}}
{{- define "servicehub.podPlacement" -}}
{{- $ := first . }}
{{- $values := get $.Values (last .) -}}
topologySpreadConstraints:
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- include "servicehub.selector" (last .) | nindent 6 }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root context and a member's index. */}}
{{- define "servicehub.etcdHost" -}}
servicehub-etcd-{{ last . }}.servicehub-etcd.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "servicehub.etcdPeers" -}}
{{- $peers := list }}
{{- range $i := until (int .Values.etcd.members) }}
{{- $peers = append $peers (printf "servicehub-etcd-%d=https://%s:2380" $i (include "servicehub.etcdHost" (list $ $i))) }}
{{- end }}
{{- join "," $peers }}
{{- end }}

{{- define "servicehub.etcdServers" -}}
{{- $servers := .Values.etcd.external.servers }}
{{- if not $servers }}
{{- range $i := until (int .Values.etcd.members) }}
{{- $servers = append $servers (printf "https://%s:2379" (include "servicehub.etcdHost" (list $ $i))) }}
{{- end }}
{{- end }}
{{- join "," $servers }}
{{- end }}

{{/* For a container that mounts a client's Secret at /etc/servicehub/etcd. */}}
{{- define "servicehub.etcdTLSFlags" -}}
- --etcd-cafile=/etc/servicehub/etcd/ca.crt
- --etcd-certfile=/etc/servicehub/etcd/tls.crt
- --etcd-keyfile=/etc/servicehub/etcd/tls.key
{{- end }}

{{/* Annotations that keep Helm and Argo CD from deleting an object that the chart does not render, or no longer does. */}}
{{- define "servicehub.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
argocd.argoproj.io/compare-options: IgnoreExtraneous
{{- end }}
