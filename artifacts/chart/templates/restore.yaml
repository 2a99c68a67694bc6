{{- /* While restore.snapshot is set, the hub and etcd have no replicas. */}}
{{- with .Values.restore.snapshot }}
{{- if $.Values.etcd.external.servers }}
{{- fail "restore.snapshot is for the chart's own etcd; run \"apiserver restore\" on each member of an external one" }}
{{- end }}
{{- if not $.Values.snapshots.enabled }}
{{- fail "restore.snapshot names a file of the snapshotter, so it needs snapshots.enabled" }}
{{- end }}
{{- $revision := printf "%s000000000" (now | unixEpoch) }}
{{- range $i := until (int $.Values.etcd.members) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: servicehub-restore-{{ $i }}
  namespace: {{ $.Release.Namespace }}
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # The restore fails until its etcd member has stopped, so it needs retries.
  backoffLimit: 4
  template:
    metadata:
      labels: {{- include "servicehub.selector" "restore" | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {{- include "servicehub.podSecurity" $ | nindent 8 }}
      {{- include "servicehub.podPlacement" (list $ "etcd") | nindent 6 }}
      containers:
      - name: restore
        image: {{ include "servicehub.image" (list $ "apiserver") }}
        imagePullPolicy: {{ $.Values.image.pullPolicy }}
        args:
        - restore
        - https://servicehub-snapshotter.{{ $.Release.Namespace }}.svc/{{ $.Values.restore.snapshot }}
        {{- include "servicehub.etcdTLSFlags" $ | nindent 8 }}
        - --revision={{ $revision }}
        - --member-dir=/var/lib/etcd/data
        - --name=servicehub-etcd-{{ $i }}
        - --initial-advertise-peer-urls=https://{{ include "servicehub.etcdHost" (list $ $i) }}:2380
        - --initial-cluster={{ include "servicehub.etcdPeers" $ }}
        resources: {{ toJson $.Values.etcd.resources }}
        securityContext: {{- include "servicehub.containerSecurity" $ | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: data, mountPath: /var/lib/etcd}
        - {name: etcd-tls, mountPath: /etc/servicehub/etcd, readOnly: true}
        - {name: download, mountPath: /tmp}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: data-servicehub-etcd-{{ $i }}}
      - name: etcd-tls
        secret: {secretName: servicehub-etcd-client}
      - name: download
        emptyDir: {}
{{- end }}
{{- end }}
