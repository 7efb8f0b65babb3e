apiVersion: poolfit.dev/v1
defaultTier: steady
rescue: { after: 2m }
moveBack: { atOnce: 2, minAge: 30m, window: "22:00-06:00" }
tiers:
  spot:
    nodeSelector: { pool: [spot-a, spot-b] }
    nodeLabels: { zone: [a, b, c] }
    overflow: { to: [steady], after: 1h }
  steady:
    nodeSelector: { pool: steady }
    nodeLabels: { zone: [a, b, c] }
  small:
    nodeSelector: { pool: small }
    tolerations: [{ key: pool, value: small, effect: NoSchedule }]
    allocatable: { cpu: 1, memory: 2Gi }
    strict: true
  arm:
    nodeSelector: { pool: arm }
    nodeLabels: { kubernetes.io/arch: arm64 }
  mixed:
    split:
      - { tier: steady, percent: 50 }
      - { tier: spot, percent: 50 }
rules:
  - { name: batch, when: { schedulerName: volcano }, tier: small }
  - { name: portable, when: { image: { all: "example.com/multi/*" } }, tier: arm }
machines:
  resourceName: example.com/vm
  types:
    - { name: little, vcpus: 2, memory: 8Gi }
    - { name: big, vcpus: 8, memory: 32Gi }
