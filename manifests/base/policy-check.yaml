# Refuses an invalid policy when it is applied.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: poolfit
  annotations: { admissions.enforcer/disabled: "true" } # AKS would add to the namespaceSelector.
webhooks:
  - name: policy.poolfit.dev
    clientConfig:
      service: { name: poolfit, namespace: poolfit-system, path: /validate, port: 443 }
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore # Never Fail: replicas that a bad policy keeps from starting could then not be given a good one.
    timeoutSeconds: 10 # The largest policy takes seconds to parse.
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: poolfit-system }
    matchConditions:
      - name: the-policy
        expression: request.name == 'poolfit-policy'
