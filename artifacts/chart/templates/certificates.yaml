{{- if .Values.certificates.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: servicehub-self-signed
  namespace: {{ .Release.Namespace }}
spec:
  selfSigned: {}
{{- range $ca, $certificates := include "servicehub.authorities" . | fromYaml }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $ca }}
  namespace: {{ $.Release.Namespace }}
spec:
  isCA: true
  commonName: {{ $ca }}
  secretName: {{ $ca }}
  # etcd and its clients read their authority only when they start.
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: servicehub-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $ca }}
  namespace: {{ $.Release.Namespace }}
spec:
  ca: {secretName: {{ $ca }}}
{{- range $name, $hosts := $certificates }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
spec:
  commonName: {{ $name }}
  secretName: {{ $name }}
  {{- with $hosts }}
  dnsNames: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: {{ $ca }}}
{{- end }}
{{- end }}
{{- end }}
