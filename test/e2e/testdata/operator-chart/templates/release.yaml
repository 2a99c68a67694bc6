{{- $config := dict "apiVersion" "v1" "kind" "ConfigMap" "data" .Values.config.data }}
{{- $_ := set $config "metadata" (dict "name" "cnpg-controller-manager-config" "namespace" .Release.Namespace "annotations" .Values.commonAnnotations) }}
{{ toJson $config }}
{{- $image := printf "ghcr.io/cloudnative-pg/cloudnative-pg:%s" (.Values.image.tag | default .Chart.AppVersion) }}
{{- range .Files.Get "release.yaml" | replace (printf "ghcr.io/cloudnative-pg/cloudnative-pg:%s" .Chart.AppVersion) $image | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if ne $object.kind "Namespace" }}
{{- if ne $object.kind "CustomResourceDefinition" }}
{{- $_ := set $object.metadata "annotations" $.Values.commonAnnotations }}
{{- end }}
{{- if eq $object.kind "Deployment" }}
{{- $pod := $object.spec.template }}
{{- $_ := set $pod.metadata "annotations" (merge (dict "checksum/config" (toJson $config | sha256sum)) $.Values.podAnnotations) }}
{{- $container := first $pod.spec.containers }}
{{- $_ := set $container "imagePullPolicy" "IfNotPresent" }}
{{- $_ := unset $container "resources" }}
{{- if not $.Values.config.clusterWide }}
{{- $_ := set $container "env" (append $container.env (dict "name" "WATCH_NAMESPACE" "value" $.Release.Namespace)) }}
{{- end }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
{{- end }}
