"""What the freestanding core records: CTF packets that carry the description of their events."""
