# Sveltos applies these manifests to each cluster that a family ClusterProfile selects.
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-runner
  namespace: {{ .Release.Namespace }}
  annotations:
    # The ClusterProfiles outlive the Helm release, and refer to this ConfigMap.
    helm.sh/resource-policy: keep
data:
  runner.yaml: |
    {{- range $path, $_ := .Files.Glob "files/runner/*.yaml" }}
    {{- $.Files.Get $path | trim | nindent 4 }}
    ---
    {{- end }}
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: runner
      namespace: kube-dc-service-runner
      labels: {{- include "servicehub.selector" "runner" | nindent 8 }}
    spec:
      replicas: 1
      strategy: {type: Recreate}
      selector:
        matchLabels: {{- include "servicehub.selector" "runner" | nindent 10 }}
      template:
        metadata:
          labels: {{- include "servicehub.selector" "runner" | nindent 12 }}
        spec:
          serviceAccountName: runner
          securityContext: {{- include "servicehub.podSecurity" . | nindent 12 }}
          containers:
          - name: runner
            image: {{ include "servicehub.image" (list . "runner") }}
            imagePullPolicy: {{ .Values.image.pullPolicy }}
            {{- with .Values.runner.extraArgs }}
            args: {{ toJson . }}
            {{- end }}
            {{- with .Values.runner.extraEnv }}
            env: {{ toJson . }}
            {{- end }}
            ports:
            - {name: http, containerPort: 8080}
            livenessProbe:
              httpGet: {port: http, path: /livez}
              timeoutSeconds: 10
              failureThreshold: 6
            readinessProbe:
              httpGet: {port: http, path: /readyz}
              periodSeconds: 5
              timeoutSeconds: 5
            resources: {{ toJson .Values.runner.resources }}
            securityContext: {{- include "servicehub.containerSecurity" . | nindent 14 }}
            terminationMessagePolicy: FallbackToLogsOnError
