# Lets the controller delete pods that have no node, for a policy with `rescue`. List it after the component `controller`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - limits.yaml
  - rbac.yaml
