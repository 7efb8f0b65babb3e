"""Turns a vendor's list of machine types into a policy's `machines` section. Start at read.py, then section.py."""
