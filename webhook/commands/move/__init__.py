"""`poolfit move`: listing.py says what would move, apply.py moves it, and report.py writes both."""
