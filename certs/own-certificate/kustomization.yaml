# You create the Secret poolfit-tls and set the caBundle of both webhooks: see docs/certificates.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../mounted
