"""Kata peer pods: the size of the VM that a pod needs, and the choice of its machine type."""
