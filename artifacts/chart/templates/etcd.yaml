{{- $etcd := .Values.etcd }}
{{- if not $etcd.external.servers }}
{{- $members := toString (int $etcd.members) }}
{{- $self := include "servicehub.etcdHost" (list . "0") | replace "servicehub-etcd-0" "$(POD_NAME)" }}
{{- /* New members would form an empty cluster beside the old one, and the hub would use both. */}}
{{- $volume := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data-servicehub-etcd-0" }}
{{- $existing := dig "metadata" "annotations" "services.kube-dc.com/etcd-members" $members $volume }}
{{- if ne $existing $members }}
{{- fail (printf "etcd.members is %s, but the volumes here belong to a cluster of %s: set etcd.members=%s" $members $existing $existing) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: servicehub-etcd
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "etcd" | nindent 4 }}
spec:
  clusterIP: None
  # Members must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector: {{- include "servicehub.selector" "etcd" | nindent 4 }}
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
  - {name: metrics, port: 2381}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: servicehub-etcd
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "servicehub.selector" "etcd" | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: servicehub-etcd
  namespace: {{ .Release.Namespace }}
  labels: {{- include "servicehub.selector" "etcd" | nindent 4 }}
spec:
  replicas: {{ empty .Values.restore.snapshot | ternary $members 0 }}
  serviceName: servicehub-etcd
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "servicehub.selector" "etcd" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "servicehub.selector" "etcd" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named "etcd" would add variables that etcd reads as flags.
      enableServiceLinks: false
      securityContext: {{- include "servicehub.podSecurity" . | nindent 8 }}
      {{- include "servicehub.podPlacement" (list . "etcd") | nindent 6 }}
      initContainers:
      - name: copy-program
        image: {{ include "servicehub.image" (list . "apiserver") }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args: [copy-program, /servicehub/apiserver]
        resources: {{ toJson $etcd.resources }}
        securityContext: {{- include "servicehub.containerSecurity" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: program, mountPath: /servicehub}
      containers:
      - name: etcd
        image: {{ quote $etcd.image }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        # run-etcd replaces a member that has lost its data. It is not an init
        # container, because that would not run again when only etcd restarts.
        command: [/servicehub/apiserver, run-etcd, --]
        args:
        - etcd
        - --name=$(POD_NAME)
        - --data-dir=/var/lib/etcd/data
        - --quota-backend-bytes={{ int64 $etcd.quotaBytes }}
        - --initial-cluster={{ include "servicehub.etcdPeers" . }}
        - --initial-cluster-token=servicehub
        - --listen-client-urls=https://0.0.0.0:2379
        - --advertise-client-urls=https://{{ $self }}:2379
        - --client-cert-auth
        - --trusted-ca-file=/etc/etcd/ca.crt
        - --cert-file=/etc/etcd/tls.crt
        - --key-file=/etc/etcd/tls.key
        - --listen-peer-urls=https://0.0.0.0:2380
        - --initial-advertise-peer-urls=https://{{ $self }}:2380
        - --peer-client-cert-auth
        - --peer-cert-allowed-cn=servicehub-etcd-member
        - --peer-trusted-ca-file=/etc/etcd/ca.crt
        - --peer-cert-file=/etc/etcd/tls.crt
        - --peer-key-file=/etc/etcd/tls.key
        - --listen-metrics-urls=http://0.0.0.0:2381
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        ports:
        - {name: client, containerPort: 2379}
        - {name: peer, containerPort: 2380}
        - {name: metrics, containerPort: 2381}
        startupProbe:
          httpGet: {port: metrics, path: /livez}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 150
        livenessProbe:
          httpGet: {port: metrics, path: /livez}
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {port: metrics, path: /readyz}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{ toJson $etcd.resources }}
        securityContext: {{- include "servicehub.containerSecurity" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: data, mountPath: /var/lib/etcd}
        - {name: tls, mountPath: /etc/etcd, readOnly: true}
        - {name: program, mountPath: /servicehub, readOnly: true}
      volumes:
      - name: program
        emptyDir: {}
      - name: tls
        secret: {secretName: servicehub-etcd-member}
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
      annotations:
        services.kube-dc.com/etcd-members: {{ quote $members }}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with $etcd.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ $etcd.storage.size }}}
{{- end }}
