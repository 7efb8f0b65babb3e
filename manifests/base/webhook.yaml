apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: poolfit
  # AKS would add to the namespaceSelector, and fight with whatever applies it. The selector leaves out AKS's namespaces itself.
  annotations: { admissions.enforcer/disabled: "true" }
webhooks:
  - name: pods.poolfit.dev
    # No caBundle: the server writes it, and a GitOps tool would fight over one that was rendered.
    clientConfig:
      service: { name: poolfit, namespace: poolfit-system, path: /mutate, port: 443 }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun # For a moment it remembers the slot that it gave a pod of a split.
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded # A sidecar that is injected after us changes the pod's size.
    timeoutSeconds: 3
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease, poolfit-system] }
        - { key: poolfit.dev/ignore, operator: NotIn, values: ["true"] }
        - { key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks] }
    # Each is guarded with has(): an error here would skip the webhook without a word.
    matchConditions:
      - name: not-a-mirror-pod
        expression: >-
          !has(object.metadata.annotations) || !('kubernetes.io/config.mirror' in object.metadata.annotations)
      - name: not-ignored
        expression: >-
          !has(object.metadata.labels) || !('poolfit.dev/ignore' in object.metadata.labels)
          || object.metadata.labels['poolfit.dev/ignore'] != 'true'
