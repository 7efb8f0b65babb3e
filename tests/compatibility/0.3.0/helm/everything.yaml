policy: { tiers: { my-tier: { nodeSelector: { pool: my-pool } } } }
image: { repository: my-image, tag: my-tag }
imagePullSecrets: [{ name: my-pull-secret }]
replicas: 17
failClosed: true
excludedNamespaces: [my-namespace]
port: 19443
metricsPort: 19090
hostNetwork: true
resources: { requests: { cpu: 123m, memory: 234Mi }, limits: { memory: 345Mi } }
nodeSelector: { pool: my-nodes }
tolerations: [{ key: my-taint, operator: Exists }]
certificate: { mode: cert-manager }
controller:
  enabled: true
  replicas: 13
  resources: { requests: { cpu: 45m, memory: 156Mi }, limits: { memory: 567Mi } }
monitoring: { enabled: true, labels: { release: my-prometheus } }
dashboard: { enabled: true, labels: { grafana_dashboard: my-grafana } }
networkPolicy: { enabled: true }
rescue: { enabled: true }
moveBack: { enabled: true }
