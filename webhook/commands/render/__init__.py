"""Renders what a cluster needs to match a policy: node pools, balloon pods and a guard."""
