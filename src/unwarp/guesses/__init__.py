"""Every constant that guesses, with its reason. No bound rests on one unless it says so there.

What proves a bound is in `clock/bounds.py`, and takes only the limits that a result prints.
A constant that means a time is a time here, never a number of rows.
"""
