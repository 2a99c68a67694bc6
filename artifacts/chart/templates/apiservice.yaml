{{- /* Helm installs an APIService last and removes it first, so it never outlives the hub. */}}
{{- $apiService := include "servicehub.file" (list . "files/hub/apiservice.yaml") | fromYaml }}
{{- if .Values.certificates.certManager }}
{{- $_ := set $apiService.metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/servicehub-tls" .Release.Namespace)) }}
{{- else }}
{{- /* The hub sets the caBundle. An upgrade repeats it, or Helm could remove it until the hub has set it again. */}}
{{- with lookup $apiService.apiVersion $apiService.kind "" $apiService.metadata.name | dig "spec" "caBundle" "" }}
{{- $_ := set $apiService.spec "caBundle" . }}
{{- end }}
{{- end }}
{{ toYaml $apiService }}
