policy: ../rescue.yaml
tests:
  - name: an image that runs anywhere goes to Arm
    pod: { image: example.com/multi/app }
    expect: { tier: arm, reason: rule }
  - name: a split shares a workload
    pod: { ownerKind: ReplicaSet, labels: { poolfit.dev/tier: mixed } }
    expect: { split: mixed, replicas: { steady: 2, spot: 2 } }
