"""Makes a first policy from a cluster's nodes: survey.py reads, pools.py groups, text.py writes."""
