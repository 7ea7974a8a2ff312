"""Merge sources while they grow. `run.py` is the loop."""
