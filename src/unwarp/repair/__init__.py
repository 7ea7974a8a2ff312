"""Repairs: a new trace in the format of the old one, and a log of every edit."""
