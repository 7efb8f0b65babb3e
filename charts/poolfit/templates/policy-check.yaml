{{- $name := include "poolfit.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "poolfit.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: policy.poolfit.dev
    clientConfig:
      {{- include "poolfit.clientConfig" (list . "/validate") | nindent 6 }}
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced }
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- /* Also with failClosed: replicas that a bad policy keeps from starting could else not be given a good one. */}}
    failurePolicy: Ignore
    timeoutSeconds: 10
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ .Release.Namespace | quote }} }
    matchConditions:
      - name: the-policy
        expression: request.name == '{{ $name }}-policy'
