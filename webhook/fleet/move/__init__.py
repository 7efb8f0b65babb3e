"""Moves running pods, for `poolfit move` and for the controller. Start at mover.py, then starter.py and carrier.py."""
