{{/* Every object's name begins with this. `poolfit doctor` finds the others from the Service's. */}}
{{- define "poolfit.name" -}}
{{- $name := ternary .Release.Name (printf "%s-poolfit" .Release.Name) (contains "poolfit" .Release.Name) -}}
{{- /* A Service's name has no dots, and begins with a letter. */ -}}
{{- regexReplaceAll "^([0-9])" $name "poolfit-${1}" | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the context and a suffix for the name. */}}
{{- define "poolfit.clusterMetadata" -}}
name: {{ include "poolfit.name" (first .) }}{{ last . }}
labels: { app.kubernetes.io/name: poolfit{{ if eq (last .) "-controller" }}-controller{{ end }} }
{{- end -}}

{{- define "poolfit.metadata" -}}
{{ include "poolfit.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end -}}

{{/* Takes the context, the role's kind, its suffix, and that of the service account. */}}
{{- define "poolfit.binding" -}}
{{- $root := index . 0 -}}{{- $kind := index . 1 -}}{{- $name := include "poolfit.name" $root -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include (ternary "poolfit.metadata" "poolfit.clusterMetadata" (eq $kind "Role")) (list $root (index . 2)) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}{{ index . 2 }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}{{ index . 3 }}, namespace: {{ $root.Release.Namespace | quote }} }
{{- end -}}

{{/* What the two webhook configurations share. */}}
{{- define "poolfit.webhookMetadata" -}}
{{ include "poolfit.clusterMetadata" (list . "") }}
annotations:
  {{- /* AKS would add to the namespaceSelector, and so take it from Helm. The selectors leave out AKS's namespaces. */}}
  admissions.enforcer/disabled: "true"
  {{- if eq .Values.certificate.mode "cert-manager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "poolfit.name" . }}
  {{- end }}
{{- end -}}

{{/* Takes the context and the path. */}}
{{- define "poolfit.clientConfig" -}}
{{- $root := first . -}}{{- $certificate := $root.Values.certificate -}}
service: { name: {{ include "poolfit.name" $root }}, namespace: {{ $root.Release.Namespace | quote }}, path: {{ last . }}, port: 443 }
{{- if $certificate.caBundle }}
{{- if ne $certificate.mode "own" }}{{ fail "certificate.caBundle is only for certificate.mode own" }}{{ end }}
caBundle: {{ b64enc $certificate.caBundle }}
{{- end }}
{{- end -}}

{{/* What the pods of the server and of the controller share. */}}
{{- define "poolfit.pod" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{- define "poolfit.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
startupProbe:
  httpGet: { path: /healthz, port: metrics }
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: { path: /healthz, port: metrics }
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}
