"""Turns files, however people saved them, into plain data. Every command reads through here."""
