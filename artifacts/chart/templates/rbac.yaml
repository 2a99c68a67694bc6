{{- range $path, $_ := .Files.Glob "files/{hub/rbac,hub/delegation,roles/*}.yaml" }}
---
{{ include "servicehub.file" (list $ $path) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: servicehub:operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicehub:operator"}
subjects:
{{- range .Values.admissionPolicy.operatorGroups }}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
{{- end }}
{{- range $project := .Values.projects }}
{{- range $role := list "admin" "developer" "reader" }}
{{- with get $project (printf "%ss" $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: servicehub-{{ $role }}
  namespace: {{ quote $project.namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicehub:project-{{ $role }}"}
subjects:
{{- range . }}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if not .Values.certificates.certManager }}
---
# The hub keeps its authority in the caBundle of its own APIService.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:ca-bundle
rules:
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.services.kube-dc.com]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: servicehub:ca-bundle
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "servicehub:ca-bundle"}
subjects:
- {kind: ServiceAccount, name: servicehub, namespace: {{ .Release.Namespace }}}
{{- end }}
