"""Nodes, and what decides whether a pod may use one: labels, taints and storage."""
