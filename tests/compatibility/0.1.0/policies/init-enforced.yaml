# Made by `poolfit init` from 3 nodes and 1 DaemonSet.
# A pool that is scaled to zero has no node to learn from: add its tier by hand.
apiVersion: poolfit.dev/v1

# audit records each decision on its pod, and steers nothing. Once the records look right, write enforce.
mode: enforce

# A pod asks for a tier with the annotation or label poolfit.dev/tier, on itself or on its namespace.
# To have poolfit choose by size for the pods that ask for none, write auto.
defaultTier: default

skip:
  namespaces: [kube-system, poolfit-system]

# allocatable is what one node offers to pods, and reserved is what DaemonSets take of that.
# A tier can also have a price, a fallback, the namespaces that may use it, and warm nodes.
tiers:
  gpu: # 1 node
    nodeSelector: { cloud.google.com/gke-nodepool: gpu }
    tolerations:
      - { key: nvidia.com/gpu, value: present, effect: NoSchedule }
    allocatable: { cpu: 7910m, memory: 30400Mi, pods: 110, nvidia.com/gpu: 1 }
    reserved: { cpu: 100m, memory: 128Mi, pods: 1 }
    nodeLabels: { kubernetes.io/os: linux, kubernetes.io/arch: amd64 }
  large: # 1 node
    nodeSelector: { cloud.google.com/gke-nodepool: large }
    tolerations:
      - { key: tenant-size, value: large, effect: NoSchedule }
    allocatable: { cpu: 3920m, memory: 13000Mi, pods: 110 }
    reserved: { cpu: 100m, memory: 128Mi, pods: 1 }
    nodeLabels: { kubernetes.io/os: linux, kubernetes.io/arch: amd64 }
  small: # 1 node
    nodeSelector: { cloud.google.com/gke-nodepool: small }
    allocatable: { cpu: 940m, memory: 2810Mi, pods: 110 }
    reserved: { cpu: 100m, memory: 128Mi, pods: 1 }
    nodeLabels: { kubernetes.io/os: linux, kubernetes.io/arch: amd64 }
  default: {} # Schedule anywhere.
