# Spot first, and on-demand for a pod that has found no spot node in five minutes. It needs the controller component.
# The on-demand nodes must carry the taint below, or nothing holds a pod back from them. The cluster's own pods then
# need a pool of their own.
apiVersion: poolfit.dev/v1
defaultTier: spot

skip:
  namespaces: [kube-*, amazon-*, aws-*, karpenter, cert-manager, poolfit-system]

tiers:
  spot:
    nodeSelector: { eks.amazonaws.com/nodegroup: [spot-m, spot-c] } # Either node group.
    nodeLabels: { kubernetes.io/os: linux, kubernetes.io/arch: amd64, eks.amazonaws.com/capacityType: SPOT }
    never: [{ ownerKind: StatefulSet }]
    fallback: [on-demand] # For those, and for any other pod that cannot run on spot.
    overflow: { to: [on-demand], after: 5m } # A new node takes three or four minutes.
  on-demand:
    nodeSelector: { eks.amazonaws.com/nodegroup: on-demand }
    tolerations: [{ key: capacity, value: on-demand, effect: NoSchedule }]
    nodeLabels: { kubernetes.io/os: linux, kubernetes.io/arch: amd64, eks.amazonaws.com/capacityType: ON_DEMAND }
