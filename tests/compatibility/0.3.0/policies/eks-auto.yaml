# EKS managed node groups, chosen by `auto`: each pod goes where its share of a node costs least.
# Sizes, zones and prices (US dollars an hour) are examples: `poolfit init` reads sizes and zones from your nodes.
apiVersion: poolfit.dev/v1
defaultTier: auto

# A pod that finds no node for this long is made again, held less tightly. This needs the component rescue.
rescue: { after: 5m }

skip:
  namespaces: [kube-*, amazon-*, aws-*, karpenter, cert-manager, poolfit-system]

tiers:
  compute: # c6i.2xlarge
    nodeSelector: { eks.amazonaws.com/nodegroup: compute }
    allocatable: { cpu: 7910m, memory: 14600Mi, pods: 58 }
    reserved: &daemonsets { cpu: 250m, memory: 400Mi, pods: 4 }
    nodeLabels: &linux
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      topology.kubernetes.io/zone: [us-east-1a, us-east-1b, us-east-1c]
    price: 0.34
  general: # m6i.2xlarge
    nodeSelector: { eks.amazonaws.com/nodegroup: general }
    allocatable: { cpu: 7910m, memory: 30400Mi, pods: 58 }
    reserved: *daemonsets
    nodeLabels: *linux
    price: 0.384
  memory: # r6i.2xlarge
    nodeSelector: { eks.amazonaws.com/nodegroup: memory }
    allocatable: { cpu: 7910m, memory: 62200Mi, pods: 58 }
    reserved: *daemonsets
    nodeLabels: *linux
    price: 0.504
  gpu: # g5.2xlarge
    nodeSelector: { eks.amazonaws.com/nodegroup: gpu }
    tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
    allocatable: { cpu: 7910m, memory: 30400Mi, nvidia.com/gpu: 1, pods: 58 }
    reserved: *daemonsets
    nodeLabels: *linux
    price: 1.212
