"""Makes a first policy from a cluster's nodes: survey.py reads, pools.py groups, text.py writes.

For `--spot`, spot.py chooses among the pools and spot_text.py writes.
"""
