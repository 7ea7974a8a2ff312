"""Many streams as one sequence in time order."""
