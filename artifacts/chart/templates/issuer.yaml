{{- /* Without cert-manager, a Job makes the certificates in the cluster. So every render is the same, and holds no key. */}}
{{- define "servicehub.issuerHook" -}}
namespace: {{ .Release.Namespace }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- define "servicehub.issuerPod" -}}
metadata:
  labels: {{- include "servicehub.selector" "issuer" | nindent 4 }}
spec:
  restartPolicy: Never
  serviceAccountName: servicehub-issuer
  securityContext: {{- include "servicehub.podSecurity" . | nindent 4 }}
  {{- include "servicehub.podPlacement" (list . "hub") | nindent 2 }}
  containers:
  - name: issuer
    image: {{ include "servicehub.image" (list . "apiserver") }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    args:
    - issue-certificates
    - {{ include "servicehub.authorities" . | fromYaml | toJson | quote }}
    - --namespace={{ .Release.Namespace }}
    {{- range $key, $value := include "servicehub.keep" . | fromYaml }}
    - '--annotation="{{ $key }}={{ $value }}"'
    {{- end }}
    resources: {{ toJson .Values.hub.resources }}
    securityContext: {{- include "servicehub.containerSecurity" . | nindent 6 }}
    terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- if not .Values.certificates.certManager }}
{{- $secrets := list }}
{{- range $ca, $certificates := include "servicehub.authorities" . | fromYaml }}
{{- $secrets = concat $secrets (list $ca) (keys $certificates | sortAlpha) }}
{{- end }}
{{- $pod := include "servicehub.issuerPod" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: servicehub-issuer
  {{- include "servicehub.issuerHook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: servicehub:issuer
  {{- include "servicehub.issuerHook" . | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson $secrets }}
  verbs: [get, update]
# RBAC cannot limit a create to names.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: servicehub:issuer
  {{- include "servicehub.issuerHook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "servicehub:issuer"}
subjects:
- {kind: ServiceAccount, name: servicehub-issuer, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  # kubectl apply knows no hooks. It cannot change a Job's pod, and runs a Job again only once it is gone.
  name: servicehub-issuer-{{ sha256sum $pod | trunc 8 }}
  labels: {{- include "servicehub.selector" "issuer" | nindent 4 }}
  {{- include "servicehub.issuerHook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  ttlSecondsAfterFinished: 600
  backoffLimit: 2
  template: {{- $pod | nindent 4 }}
{{- end }}
