"""Finds the node pools on which some pods cost least: needs.py and node_types.py read, search.py chooses."""
