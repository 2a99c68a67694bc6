{{- /* Only the snapshotter mounts the snapshots' volume, so ReadWriteOnce is enough. A restore fetches its file from there. */}}
{{- $snapshots := .Values.snapshots }}
{{- $external := not (empty .Values.etcd.external.servers) }}
{{- if $snapshots.enabled }}
{{- if not $snapshots.claimName }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: servicehub-snapshotter
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "snapshotter" | nindent 4 }}
  annotations: {{- include "servicehub.keep" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $snapshots.storage.className | default .Values.etcd.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $snapshots.storage.size }}}
{{- end }}
{{- if not $external }}
---
apiVersion: v1
kind: Service
metadata:
  name: servicehub-snapshotter
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "snapshotter" | nindent 4 }}
spec:
  selector: {{- include "servicehub.selector" "snapshotter" | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: servicehub-snapshotter
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "snapshotter" | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "servicehub.selector" "snapshotter" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "servicehub.selector" "snapshotter" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{- include "servicehub.podSecurity" . | nindent 8 }}
      {{- include "servicehub.podPlacement" (list . (ternary "hub" "etcd" $external)) | nindent 6 }}
      containers:
      - name: snapshotter
        image: {{ include "servicehub.image" (list . "apiserver") }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - snapshotter
        - --snapshot-dir=/snapshots
        - --snapshot-interval={{ $snapshots.interval }}
        - --snapshot-keep={{ int $snapshots.keep }}
        - {{ printf "--etcd-servers=%s" (include "servicehub.etcdServers" .) | quote }}
        {{- include "servicehub.etcdTLSFlags" . | nindent 8 }}
        {{- if not $external }}
        - --listen=:8443
        ports:
        - {name: https, containerPort: 8443}
        {{- end }}
        resources: {{ toJson $snapshots.resources }}
        securityContext: {{- include "servicehub.containerSecurity" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: etcd-tls, mountPath: /etc/servicehub/etcd, readOnly: true}
        - {name: snapshots, mountPath: /snapshots}
      volumes:
      - name: etcd-tls
        secret:
          secretName: {{ ternary .Values.etcd.external.tlsSecret "servicehub-snapshotter" $external | quote }}
      - name: snapshots
        persistentVolumeClaim: {claimName: {{ $snapshots.claimName | default "servicehub-snapshotter" | quote }}}
{{- end }}
