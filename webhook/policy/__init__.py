"""Turns YAML into validated engine values. Errors name the file, line and key. Start at load.py."""
