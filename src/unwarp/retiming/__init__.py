"""The retimings that need no clock map, and what a format is given to write them."""
