# Lets the controller move running pods, for a policy with `moveBack`. List it after the component `controller`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
