# The chart's files without the dashboard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../charts/poolfit/files
patches:
  - target: { kind: ConfigMap }
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: { name: any }
