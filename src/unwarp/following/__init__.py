"""Place the events of sources while they grow. `run.py` is the loop of a merge."""
