apiVersion: poolfit.dev/v1
defaultTier: mixed
auditNamespaces: [trial]
tiers:
  spot:
    nodeSelector: { pool: [spot-a, spot-b] }
    tolerations: [{ key: pool, value: spot, effect: NoSchedule }]
    never: [{ hasClaims: true }]
    fallback: steady
    overflow: { to: [steady, reserve], after: 1h }
  steady:
    nodeSelector: { pool: steady }
    tolerations: [{ key: pool, value: steady, effect: NoSchedule }]
    allocatable: { cpu: 4, memory: 16Gi }
  reserve:
    nodeSelector: { capacity: reserve }
    tolerations: [{ key: pool, value: reserve, effect: NoSchedule }]
  small:
    nodeSelector: { pool: small }
    allocatable: { cpu: 1, memory: 2Gi }
    fallback: steady
    overflow: { to: steady }
  mixed:
    keepOnScaleDown: true
    split:
      - { tier: steady, percent: 30, atLeast: 1 }
      - { tier: spot, percent: 70 }
rules:
  - { name: builds, when: { namespace: "ci-*", image: "example.com/*" }, tier: reserve, force: true }
