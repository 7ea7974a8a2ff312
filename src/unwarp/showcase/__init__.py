"""The whole job on a simulated device: record it, and score the merge against its truth."""
