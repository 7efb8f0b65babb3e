apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../../tiers
components:
  - ../../components/controller
  - ../../components/rescue
replacements:
  - source: { kind: ConfigMap, name: poolfit-tiers, fieldPath: data.eks-spot }
    targets:
      - select: { kind: ConfigMap, name: poolfit-policy }
        fieldPaths: ["data.[policy.yaml]"]
