policy: ../gke-ratio.yaml
tests:
  - name: production is the default environment
    pod: { cpu: 1500m, memory: 6Gi }
    expect: { tier: megatetra, reason: rule }
  - name: a low priority gets a lite pool
    pod: { cpu: 3, memory: 3Gi, labels: { poolfit.dev/priority: cp2 } }
    expect: { tier: sumoduolite }
  - name: supply has no compactocta pool
    pod: { cpu: 500m, memory: 4Gi, labels: { poolfit.dev/business-unit: supply } }
    expect: { tier: compacttetra }
  - name: integration has one pool
    pod: { cpu: 1, labels: { poolfit.dev/environment: int } }
    expect: { tier: preprod-cost-optimized }
  - name: development needs a business unit
    pod: { cpu: 1, labels: { poolfit.dev/environment: dev } }
    expect: { outcome: unplaceable, reason: bad-attribute }
  - name: the platform's own pods are skipped
    pod: { cpu: 1, namespace: gmp-system }
    expect: { reason: skipped-namespace }
