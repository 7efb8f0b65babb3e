# Kata peer pods on AWS: each gets the smallest instance type that holds it.
# List only types that PODVM_INSTANCE_TYPES in the peer-pods ConfigMap allows: `poolfit catalog import` does that.
# The adaptor asks AWS for SEV-SNP unless that ConfigMap has DISABLECVM: "true". The types that lack it are commented out.
# Prices are examples, in US dollars an hour.
apiVersion: poolfit.dev/v1

tiers:
  default: {}

machines:
  runtimeClasses: [kata-remote]
  strategy: smallest
  default: m6a.large
  # overhead: { memory: 512Mi } # For the guest system. Without it, an 8Gi pod gets an 8Gi VM.
  types:
    - { name: c6a.large, vcpus: 2, memory: 4Gi, price: 0.0765 }
    - { name: m6a.large, vcpus: 2, memory: 8Gi, price: 0.0864 }
    - { name: c6a.xlarge, vcpus: 4, memory: 8Gi, price: 0.153 }
    - { name: r6a.large, vcpus: 2, memory: 16Gi, price: 0.1134 }
    - { name: m6a.xlarge, vcpus: 4, memory: 16Gi, price: 0.1728 }
    - { name: c6a.2xlarge, vcpus: 8, memory: 16Gi, price: 0.306 }
    - { name: r6a.xlarge, vcpus: 4, memory: 32Gi, price: 0.2268 }
    - { name: m6a.2xlarge, vcpus: 8, memory: 32Gi, price: 0.3456 }
    - { name: m6a.4xlarge, vcpus: 16, memory: 64Gi, price: 0.6912 }
    # Only with DISABLECVM:
    # - { name: t3.small, vcpus: 2, memory: 2Gi, price: 0.0208 }
    # - { name: g4dn.xlarge, vcpus: 4, memory: 16Gi, gpus: 1, price: 0.526 }
    # - { name: g4dn.2xlarge, vcpus: 8, memory: 32Gi, gpus: 1, price: 0.752 }
    # - { name: g4dn.12xlarge, vcpus: 48, memory: 192Gi, gpus: 4, price: 3.912 }
