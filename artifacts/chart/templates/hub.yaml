{{- $hub := .Values.hub -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
---
apiVersion: v1
kind: Service
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "hub" | nindent 4 }}
spec:
  selector: {{- include "servicehub.selector" "hub" | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "servicehub.selector" "hub" | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicehub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "hub" | nindent 4 }}
spec:
  replicas: {{ empty .Values.restore.snapshot | ternary $hub.replicas 0 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "servicehub.selector" "hub" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "servicehub.selector" "hub" | nindent 8 }}
      {{- $annotations := deepCopy $hub.podAnnotations }}
      {{- with .Values.audit.rules }}
      {{- /* The hub reads its audit policy only when it starts, so a change must restart the pods. */}}
      {{- $_ := set $annotations "services.kube-dc.com/audit-policy" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: servicehub
      securityContext: {{- include "servicehub.podSecurity" . | nindent 8 }}
      {{- include "servicehub.podPlacement" (list . "hub") | nindent 6 }}
      # Enough for the shutdown delay, plus a minute for requests in flight.
      terminationGracePeriodSeconds: 75
      containers:
      - name: apiserver
        image: {{ include "servicehub.image" (list . "apiserver") }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - --hub-namespace={{ .Release.Namespace }}
        - {{ printf "--operator-groups=%s" (join "," .Values.admissionPolicy.operatorGroups) | quote }}
        - --registrar={{ .Values.registrar.enabled }}
        {{- with .Values.registrar.revocationGrace }}
        - --revocation-grace={{ . }}
        {{- end }}
        {{- with .Values.operationRetention }}
        - --operation-retention={{ . }}
        {{- end }}
        - --secure-port=8443
        - --tls-cert-file=/etc/servicehub/tls/tls.crt
        - --tls-private-key-file=/etc/servicehub/tls/tls.key
        {{- if not .Values.certificates.certManager }}
        - --apiservice-ca-file=/etc/servicehub/tls/ca.crt
        {{- end }}
        - {{ printf "--etcd-servers=%s" (include "servicehub.etcdServers" .) | quote }}
        {{- include "servicehub.etcdTLSFlags" . | nindent 8 }}
        # Keep serving until the Service has stopped sending requests here.
        - --shutdown-delay-duration=5s
        - --memory-limit-bytes=$(MEMORY_LIMIT)
        {{- if .Values.encryption.secretName }}
        - --encryption-provider-config=/etc/servicehub/encryption/config.yaml
        {{- end }}
        {{- if .Values.audit.rules }}
        - --audit-policy-file=/etc/servicehub/audit/policy.yaml
        - --audit-log-path=-
        {{- end }}
        {{- range $hub.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: MEMORY_LIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory}}
        {{- range $hub.extraEnv }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: https, containerPort: 8443}
        # Restarting the hub does not bring etcd back, so the liveness probe leaves out the etcd check.
        startupProbe:
          httpGet: &live {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: *live
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{ toJson $hub.resources }}
        securityContext: {{- include "servicehub.containerSecurity" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: tls, mountPath: /etc/servicehub/tls, readOnly: true}
        - {name: etcd-tls, mountPath: /etc/servicehub/etcd, readOnly: true}
        {{- if .Values.encryption.secretName }}
        - {name: encryption, mountPath: /etc/servicehub/encryption, readOnly: true}
        {{- end }}
        {{- if .Values.audit.rules }}
        - {name: audit, mountPath: /etc/servicehub/audit, readOnly: true}
        {{- end }}
        {{- range $hub.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - name: tls
        secret: {secretName: servicehub-tls}
      - name: etcd-tls
        secret:
          secretName: {{ empty .Values.etcd.external.servers | ternary "servicehub-etcd-client" .Values.etcd.external.tlsSecret | quote }}
      {{- with .Values.encryption.secretName }}
      - name: encryption
        secret: {secretName: {{ quote . }}}
      {{- end }}
      {{- if .Values.audit.rules }}
      - name: audit
        configMap: {name: servicehub-audit}
      {{- end }}
      {{- range $hub.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
