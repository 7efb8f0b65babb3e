policy: ../eks-auto.yaml
tests:
  - { name: mostly CPU, pod: { cpu: 2, memory: 1Gi }, expect: { tier: compute, reason: auto } }
  - { name: balanced, pod: { cpu: 1, memory: 4Gi }, expect: { tier: general } }
  - { name: mostly memory, pod: { cpu: 1, memory: 8Gi }, expect: { tier: memory } }
  - { name: a GPU, pod: { cpu: 1, resources: { nvidia.com/gpu: 1 } }, expect: { tier: gpu } }
  - { name: larger than any node, pod: { cpu: 8 }, expect: { tier: null, reason: no-fit } }
