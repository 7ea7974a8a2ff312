"""Writers turn batches into files."""
