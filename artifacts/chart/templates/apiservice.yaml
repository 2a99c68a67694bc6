{{- /* Helm installs an APIService last and removes it first, so it never outlives the hub. */}}
{{- $apiService := include "servicehub.file" (list . "files/hub/apiservice.yaml") | fromYaml }}
{{- if .Values.certificates.certManager }}
{{- $_ := set $apiService.metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/servicehub-tls" .Release.Namespace)) }}
{{- else }}
{{- $_ := set $apiService.spec "caBundle" (include "servicehub.authority" (list . "servicehub-ca")) }}
{{- end }}
{{ toYaml $apiService }}
