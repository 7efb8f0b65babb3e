# Tenants on two GKE pools that scale to zero. A pod too large for small goes to large.
# Allocatable is what GKE leaves of each machine; `poolfit doctor` checks it and the reserve against your nodes.
# The reserve is the most that GKE's own DaemonSets and kube-proxy are reported to take: 330-450m and 480-600Mi.
# The zones are examples, and so are the prices, in US dollars an hour.
apiVersion: poolfit.dev/v1

# A pod that finds no node for this long is made again, held less tightly. This needs the component rescue.
rescue: { after: 5m }

tiers:
  small: # e2-medium
    nodeSelector: { tenant-tier: small }
    tolerations: [{ key: tenant-size, value: small, effect: NoSchedule }]
    allocatable: { cpu: 940m, memory: 2810Mi, pods: 110 }
    reserved: { cpu: 450m, memory: 600Mi }
    nodeLabels: &nodes
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      topology.kubernetes.io/zone: [us-central1-a, us-central1-b, us-central1-c]
    price: 0.0335
    fallback: [large]
    warm: 1 # One spare node, held by the balloon of `poolfit render warmers`.
  large: # e2-standard-4
    nodeSelector: { tenant-tier: large }
    tolerations: [{ key: tenant-size, value: large, effect: NoSchedule }]
    allocatable: { cpu: 3920m, memory: 13000Mi, pods: 110 }
    reserved: { cpu: 450m, memory: 600Mi }
    nodeLabels: *nodes
    price: 0.134
  default: {} # Pods that ask for nothing stay on the untainted system pool.

# For `poolfit render gke` alone. Each pool takes its labels and taints from its tier.
cloud:
  gke:
    pools:
      small: { name: small-tenant-pool, machineType: e2-medium, minNodes: 0, maxNodes: 50 }
      large: { name: large-tenant-pool, machineType: e2-standard-4, minNodes: 0, maxNodes: 20 }
