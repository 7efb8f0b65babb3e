apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "poolfit.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: pods.poolfit.dev
    clientConfig:
      {{- include "poolfit.clientConfig" (list . "/mutate") | nindent 6 }}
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
