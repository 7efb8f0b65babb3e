# cert-manager issues and renews the certificate, and injects the caBundle.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
components:
  - ../mounted
patches:
  - target: { kind: MutatingWebhookConfiguration|ValidatingWebhookConfiguration, name: poolfit }
    patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: Any
      metadata:
        name: poolfit
        annotations: { cert-manager.io/inject-ca-from: poolfit-system/poolfit }
