policy: ../gke-tenants.yaml
tests:
  - name: a tenant's namespace names its tier
    pod: { cpu: 250m, memory: 512Mi, namespaceLabels: { poolfit.dev/tier: small } }
    expect: { tier: small, reason: namespace-tier }
  - name: a whole core is more than an e2-medium offers
    pod: { cpu: 1, labels: { poolfit.dev/tier: small } }
    expect: { tier: large, reason: fallback }
  - name: other pods stay on the system pool
    pod: { cpu: 1 }
    expect: { outcome: unsteered }
