{{- $console := .Values.console -}}
{{- if $console.enabled -}}
{{- $oidc := $console.oidc -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: servicehub-console
  namespace: {{ .Release.Namespace }}
# Nothing is bound to this account, and the pod has no token. Each request carries its user's.
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: servicehub-console
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "console" | nindent 4 }}
spec:
  selector: {{- include "servicehub.selector" "console" | nindent 4 }}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicehub-console
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "console" | nindent 4 }}
spec:
  # The sessions are in memory, so a second pod would not know the first one's.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "servicehub.selector" "console" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "servicehub.selector" "console" | nindent 8 }}
    spec:
      serviceAccountName: servicehub-console
      automountServiceAccountToken: false
      securityContext: {{- include "servicehub.podSecurity" . | nindent 8 }}
      {{- include "servicehub.podPlacement" (list . "console") | nindent 6 }}
      # A job that is under way gets a minute to finish.
      terminationGracePeriodSeconds: 70
      containers:
      - name: console
        image: {{ include "servicehub.image" (list . "console") }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - --listen=:8080
        - {{ required "console.url is the address that users open" $console.url | printf "--url=%s" | quote }}
        - --certificate-authority=/etc/servicehub/cluster/ca.crt
        - {{ required "console.oidc.issuerURL is the issuer that the API server trusts" $oidc.issuerURL | printf "--oidc-issuer-url=%s" | quote }}
        - {{ required "console.oidc.clientID is the console's client at the provider" $oidc.clientID | printf "--oidc-client-id=%s" | quote }}
        - {{ join "," $oidc.scopes | printf "--oidc-scopes=%s" | quote }}
        {{- if $oidc.clientSecretName }}
        - --oidc-client-secret-file=/etc/servicehub/client/client-secret
        {{- end }}
        {{- if $oidc.caConfigMapName }}
        - --oidc-ca-file=/etc/servicehub/provider/ca.crt
        {{- end }}
        env:
        - name: GOMEMLIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory}}
        ports:
        - {name: http, containerPort: 8080}
        readinessProbe:
          httpGet: {port: http, path: /healthz}
          periodSeconds: 5
        resources: {{ toJson $console.resources }}
        securityContext: {{- include "servicehub.containerSecurity" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: cluster, mountPath: /etc/servicehub/cluster, readOnly: true}
        {{- if $oidc.clientSecretName }}
        - {name: client, mountPath: /etc/servicehub/client, readOnly: true}
        {{- end }}
        {{- if $oidc.caConfigMapName }}
        - {name: provider, mountPath: /etc/servicehub/provider, readOnly: true}
        {{- end }}
      volumes:
      - name: cluster
        configMap: {name: kube-root-ca.crt}
      {{- with $oidc.clientSecretName }}
      - name: client
        secret: {secretName: {{ quote . }}}
      {{- end }}
      {{- with $oidc.caConfigMapName }}
      - name: provider
        configMap: {name: {{ quote . }}}
      {{- end }}
{{- end }}
