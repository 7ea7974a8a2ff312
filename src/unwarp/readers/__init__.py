"""Readers turn the files of one format into traces, streams and batches."""
