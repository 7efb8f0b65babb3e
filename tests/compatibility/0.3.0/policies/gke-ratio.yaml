# GKE node pools named after size and memory-to-CPU ratio, chosen by environment and priority.
# Every name that these rules compute must exist as a node pool: `poolfit plan` lists the ones your pods need.
apiVersion: poolfit.dev/v1

# A pod that finds no node for this long is made again, held less tightly. This needs the component rescue.
rescue: { after: 5m }

skip:
  namespaces:
    - kube-*
    - gke-*
    - gmp-system
    - gmp-public
    - config-management-*
    - resource-group-system
    - cnrm-system
    - configconnector-operator-system
    - asm-system
    - istio-system
    - gatekeeper-system
    - kyverno
    - cert-manager
    - argocd
    - flux-system
    - poolfit-system

attributes:
  environment: { key: poolfit.dev/environment, default: prd, values: [prd, int, stg, ftr, dev] }
  priority: { key: poolfit.dev/priority }
  business-unit: { key: poolfit.dev/business-unit }

rules:
  - name: production-lite
    when: { environment: prd, priority: [cp1, cp2, cp3, up1, up2, up3, sp1, sp2, sp3] }
    tier: "{size}{shape}lite"
    parts:
      size:
        - { value: sumo, when: { cpu: { atLeast: 2200m } } }
        - { value: mega }
      shape: # ratio is memory in MiB over CPU in millicores
        - { value: tetra, when: { ratio: { atLeast: 2.5 } } }
        - { value: duo }
  - name: production
    when: { environment: prd }
    tier: "{size}{shape}"
    parts:
      size:
        - { value: sumo, when: { cpu: { atLeast: 2200m } } }
        - { value: mega, when: { cpu: { atLeast: 1000m } } }
        - { value: compact }
      shape:
        - { value: octa, when: { ratio: { above: 5.5 } } }
        - { value: tetra, when: { ratio: { atLeast: 2.5 } } }
        - { value: duo }
  - name: integration
    when: { environment: int }
    tier: preprod-cost-optimized
  - name: shared
    when: { environment: [stg, ftr, dev] }
    tier: "{business-unit}-shared"

# Examples: these two business units lack some pool types in their region.
overrides:
  - when: { business-unit: [supply, demand] }
    replace: { compactocta: compacttetra, sumoduo: sumotetra }

# A computed name is the name of a node pool. Declare a tier of that name to give it sizes or a fallback.
template:
  nodeSelector: { cloud.google.com/gke-nodepool: "{name}" }
  nodeLabels: { topology.kubernetes.io/zone: [us-central1-a, us-central1-b, us-central1-c] } # Examples: write yours.
