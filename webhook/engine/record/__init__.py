"""The record that a decision leaves on a pod, how it is undone, and the node affinity that poolfit writes."""
