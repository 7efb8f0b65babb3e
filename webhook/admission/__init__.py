"""Turns the bytes of an AdmissionReview into those of its response. Start at handle.py."""
