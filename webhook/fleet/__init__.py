"""Pods that exist: as they were submitted, their workload, where they run, and whether that is right."""
