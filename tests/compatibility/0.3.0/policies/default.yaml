# All three mechanisms in one file, for trying poolfit with curl and `poolfit explain`.
# A pod that asks for none of them is left untouched. The pools here are examples: do not deploy this.
apiVersion: poolfit.dev/v1

# 1. Named tiers: a pod or its namespace asks with poolfit.dev/tier.
tiers:
  small:
    nodeSelector: { tenant-tier: small }
    tolerations: [{ key: tenant-size, value: small, effect: NoSchedule }]
    allocatable: { cpu: 940m, memory: 2810Mi }
    reserved: { cpu: 200m, memory: 300Mi }
    nodeLabels: { kubernetes.io/arch: amd64 }
    price: 0.0335
    fallback: [large]
  large:
    nodeSelector: { tenant-tier: large }
    tolerations: [{ key: tenant-size, value: large, effect: NoSchedule }]
    allocatable: { cpu: 3920m, memory: 13000Mi }
    reserved: { cpu: 200m, memory: 300Mi }
    nodeLabels: { kubernetes.io/arch: amd64 }
    price: 0.134
  default: {}

# 2. Rules: a pod with an environment gets a pool for its priority, size and memory-to-CPU ratio.
attributes:
  environment: { key: poolfit.dev/environment, values: [prd, int, stg, ftr, dev] }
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

# 3. Machine types: a Kata peer pod gets the smallest VM that holds it.
machines:
  runtimeClasses: [kata-remote]
  default: m6a.large
  types:
    - { name: t3.small, vcpus: 2, memory: 2Gi }
    - { name: m6a.large, vcpus: 2, memory: 8Gi }
    - { name: c6a.xlarge, vcpus: 4, memory: 8Gi }
    - { name: r6a.large, vcpus: 2, memory: 16Gi }
    - { name: m6a.xlarge, vcpus: 4, memory: 16Gi }
    - { name: m6a.2xlarge, vcpus: 8, memory: 32Gi }
    - { name: g4dn.xlarge, vcpus: 4, memory: 16Gi, gpus: 1 }
