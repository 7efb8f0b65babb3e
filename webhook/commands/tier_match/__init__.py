"""How tiers match the cluster's nodes, for both `plan` and `doctor`."""
