{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.prometheusOperator }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec:
  selector:
    matchLabels: {{- include "servicehub.selector" "hub" | nindent 6 }}
  endpoints:
  - port: https
    scheme: https
    # Prometheus's own token, which needs "get" on the URL /metrics.
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      serverName: servicehub.{{ .Release.Namespace }}.svc
      ca:
        secret: {name: servicehub-tls, key: ca.crt}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec: {{- .Files.Get "files/monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: servicehub-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  servicehub.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
