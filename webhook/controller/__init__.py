"""`poolfit controller`: gives more room to pods that wait. Start at run.py, and then loop.py."""
