{{- with .Values.audit.rules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: servicehub-audit
  namespace: {{ $.Release.Namespace }}
data:
  policy.yaml: {{ dict "apiVersion" "audit.k8s.io/v1" "kind" "Policy" "omitStages" (list "RequestReceived") "rules" . | toYaml | toJson }}
{{- end }}
