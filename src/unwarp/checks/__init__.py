"""Checks turn batches into findings. They know no output format."""
