"""Parquet output: a folder with a table for each event name."""
