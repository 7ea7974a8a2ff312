"""What only CTF can get wrong: packets' bounds, counters of losses, and narrow stamps."""
