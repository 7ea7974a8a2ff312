"""The JSON metadata of CTF 2."""
