{{- $name := include "poolfit.name" . }}
{{- $certificate := .Values.certificate }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "poolfit.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    {{- /* AKS would add to the namespaceSelector, and so take it from Helm. The selector leaves out AKS's namespaces itself. */}}
    admissions.enforcer/disabled: "true"
    {{- if eq $certificate.mode "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  - name: pods.poolfit.dev
    clientConfig:
      service: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /mutate, port: 443 }
      {{- if $certificate.caBundle }}
      {{- if ne $certificate.mode "own" }}{{ fail "certificate.caBundle is only for certificate.mode own" }}{{ end }}
      caBundle: {{ b64enc $certificate.caBundle }}
      {{- end }}
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ ternary "Fail" "Ignore" (.Values.failClosed | default false) }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append (.Values.excludedNamespaces | default list) .Release.Namespace | uniq | toJson }}
        - { key: poolfit.dev/ignore, operator: NotIn, values: ["true"] }
        - { key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks] }
    matchConditions:
      - name: not-a-mirror-pod
        expression: >-
          !has(object.metadata.annotations) || !('kubernetes.io/config.mirror' in object.metadata.annotations)
      - name: not-ignored
        expression: >-
          !has(object.metadata.labels) || !('poolfit.dev/ignore' in object.metadata.labels)
          || object.metadata.labels['poolfit.dev/ignore'] != 'true'
