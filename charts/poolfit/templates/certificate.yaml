{{- $name := include "poolfit.name" . }}
{{- if eq .Values.certificate.mode "managed" }}
{{- /* The Secret has no data here, so no upgrade or rollback touches what the server has written into it. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "poolfit.metadata" (list . "-tls") | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "-certificates") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-tls], verbs: [get, update] }
---
{{ include "poolfit.binding" (list . "Role" "-certificates" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-certificates") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
{{ include "poolfit.binding" (list . "ClusterRole" "-certificates" "") }}
{{- else if eq .Values.certificate.mode "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "poolfit.metadata" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "poolfit.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: poolfit CA
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: {{ $name }}-root }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "poolfit.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: { secretName: {{ $name }}-ca }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ $name }}-tls
  duration: 2160h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  issuerRef: { kind: Issuer, name: {{ $name }}-ca }
{{- end }}
