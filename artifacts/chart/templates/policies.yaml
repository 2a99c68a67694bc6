{{- $sandboxOperators := "['platform-operators', 'system:masters']" }}
{{- if not (.Files.Get "files/policies/reserve-service-selection-labels.yaml" | contains $sandboxOperators) }}
{{- fail (printf "reserve-service-selection-labels no longer lists %s, so operatorGroups cannot be put in" $sandboxOperators) }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/policies/*.yaml" }}
---
{{ include "servicehub.file" (list $ $path) | replace $sandboxOperators (toJson $.Values.admissionPolicy.operatorGroups) }}
{{- end }}
