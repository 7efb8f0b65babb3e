# Spot first, and on-demand for a workload that has found no spot node in five minutes, or that the autoscaler refuses.
# It needs the components controller and rescue, and no taints. The zones are examples: write those of your node groups.
apiVersion: poolfit.dev/v1
defaultTier: spot
rescue: { after: 5m }

skip:
  namespaces: [kube-*, amazon-*, aws-*, karpenter, cert-manager, poolfit-system]

tiers:
  spot:
    nodeSelector: { eks.amazonaws.com/nodegroup: [spot-m, spot-c] } # Either node group.
    nodeLabels:
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      eks.amazonaws.com/capacityType: SPOT
      topology.kubernetes.io/zone: &zones [us-east-1a, us-east-1b, us-east-1c]
    never: [{ ownerKind: StatefulSet }]
    fallback: [on-demand] # For those, and for any other pod that cannot run on spot.
    overflow: { to: [on-demand], after: 5m } # A new node takes three or four minutes.
  on-demand:
    nodeSelector: { eks.amazonaws.com/nodegroup: on-demand }
    tolerations: [{ key: capacity, value: on-demand, effect: NoSchedule }] # Needed only if you taint these nodes.
    nodeLabels:
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      eks.amazonaws.com/capacityType: ON_DEMAND
      topology.kubernetes.io/zone: *zones
