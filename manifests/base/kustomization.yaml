apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - certificates.yaml
  - deployment.yaml
  - placeholder.yaml
  - policy-check.yaml
  - service.yaml
  - webhook.yaml
configMapGenerator:
  - name: poolfit-policy
    namespace: poolfit-system
    files: [policy.yaml]
    options:
      # The server reloads it, and keeps the last good one. A new name would restart it on a bad one instead.
      disableNameSuffixHash: true
labels:
  - pairs: { app.kubernetes.io/name: poolfit }
