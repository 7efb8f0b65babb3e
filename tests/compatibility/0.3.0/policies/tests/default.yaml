policy: ../default.yaml
tests:
  - name: a pod that asks for nothing is left as it is
    pod: { cpu: 1 }
    expect: { tier: default, outcome: unsteered }
  - name: a pod that is too large for its tier falls back
    pod: { cpu: 1, labels: { poolfit.dev/tier: small } }
    expect: { tier: large, reason: fallback }
  - name: a low priority gets a lite pool
    pod: { cpu: 1, memory: 4Gi, labels: { poolfit.dev/environment: prd, poolfit.dev/priority: cp1 } }
    expect: { tier: megatetralite }
  - name: production goes by size and ratio
    pod: { cpu: 500m, memory: 4Gi, labels: { poolfit.dev/environment: prd } }
    expect: { tier: compactocta, reason: rule }
  - name: integration has one pool
    pod: { cpu: 1, namespaceLabels: { poolfit.dev/environment: int } }
    expect: { tier: preprod-cost-optimized }
  - name: development shares its business unit's pool
    pod: { cpu: 1, labels: { poolfit.dev/environment: dev, poolfit.dev/business-unit: shop } }
    expect: { tier: shop-shared }
  - name: a peer pod gets the smallest machine that holds it, and no tier
    pod: { cpu: 3, memory: 6Gi, runtimeClassName: kata-remote }
    expect: { tier: null, machineType: c6a.xlarge }
