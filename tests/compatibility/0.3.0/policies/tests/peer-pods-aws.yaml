policy: ../peer-pods-aws.yaml
tests:
  - name: a pod without a size gets the default type
    pod: { runtimeClassName: kata-remote }
    expect: { machineType: m6a.large, reason: machine-default }
  - name: memory decides before vCPUs
    pod: { cpu: 1, memory: 12Gi, runtimeClassName: kata-remote }
    expect: { machineType: r6a.large }
  - name: a pod that no type holds is refused
    pod: { cpu: 64, runtimeClassName: kata-remote }
    expect: { outcome: denied, reason: machine-no-fit }
  - name: other pods get no machine type
    pod: { cpu: 1 }
    expect: { machineType: null }
