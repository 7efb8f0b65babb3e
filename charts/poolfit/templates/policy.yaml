{{- /* No checksum restarts the pods: the server reloads the policy, and keeps the last good one. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolfit.metadata" (list . "-policy") | nindent 2 }}
  annotations:
    {{- /* By a number that falls, the policy check knows a rollback, which it never refuses. */}}
    poolfit.dev/helm-revision: {{ .Release.Revision | quote }}
data:
  {{- if kindIs "string" .Values.policy }}
  policy.yaml: {{ toJson .Values.policy }}
  {{- else }}
  policy.yaml: {{ .Values.policy | default (dict "tiers" (dict "default" dict)) | toYaml | toJson }}
  {{- end }}
