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
{{- end }}
{{- end }}

{{/*
Prints the data of every Secret, by name. A Secret that exists is kept, unless
its authority is new. Templates render one by one, so the result is cached
in the values. Otherwise each template would get different keys.
*/}}
{{- define "servicehub.secrets" -}}
{{- if not (hasKey .Values "renderedSecrets") }}
{{- $secrets := dict }}
{{- $days := 3650 }}
{{- range $caName, $certificates := include "servicehub.authorities" . | fromYaml }}
  {{- $ca := (lookup "v1" "Secret" $.Release.Namespace $caName).data }}
  {{- if not $ca }}
    {{- $new := genCA $caName $days }}
    {{- $ca = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
  {{- end }}
  {{- $_ := set $secrets $caName $ca }}
  {{- range $name, $hosts := $certificates }}
    {{- $data := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict }}
    {{- if ne (get $data "ca.crt") (get $ca "tls.crt") }}
      {{- $new := genSignedCert $name nil $hosts $days (buildCustomCert (get $ca "tls.crt") (get $ca "tls.key")) }}
      {{- $data = dict "ca.crt" (get $ca "tls.crt") "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
    {{- end }}
    {{- $_ := set $secrets $name $data }}
  {{- end }}
{{- end }}
{{- $_ := set .Values "renderedSecrets" $secrets }}
{{- end }}
{{- toJson .Values.renderedSecrets }}
{{- end }}

{{/* Takes the root context and an authority's name. Prints its certificate in base64. */}}
{{- define "servicehub.authority" -}}
{{- index (include "servicehub.secrets" (first .) | fromJson) (last .) "tls.crt" }}
{{- end }}
