policy: ../eks-spot.yaml
tests:
  - name: pods go to spot
    pod: { cpu: 1, ownerKind: ReplicaSet }
    expect: { tier: spot, reason: default-tier }
  - name: a StatefulSet never does, even if it asks
    pod: { cpu: 1, ownerKind: StatefulSet, labels: { poolfit.dev/tier: spot } }
    expect: { tier: on-demand, reason: fallback }
  - name: nor does a pod that selects on-demand nodes
    pod: { cpu: 1, nodeSelector: { eks.amazonaws.com/capacityType: ON_DEMAND } }
    expect: { tier: on-demand }
