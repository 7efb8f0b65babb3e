"""The compiled policy: tiers, rules, conditions, `auto`, the slots of a split, and machine types."""
