policy: ../overflow-split.yaml
tests:
  - name: a rule outranks the pod
    pod:
      cpu: 1
      memory: 1Gi
      resources: { ephemeral-storage: 1Gi }
      labels: { app: build }
      annotations: { poolfit.dev/tier: small }
      namespace: ci-1
      namespaceLabels: { team: a }
      ownerKind: Job
      priorityClassName: low
      serviceAccountName: builder
      runtimeClassName: runc
      image: example.com/builder
    expect: { tier: reserve, outcome: placed, reason: rule, machineType: null }
  - name: a claim keeps a pod off spot
    pod: { hasClaims: true, labels: { poolfit.dev/tier: spot } }
    expect: { tier: steady, reason: fallback }
  - name: a manifest is tested
    manifest: ../../workload.yaml
    expect: { tier: small }
