"""Read CTF folders and recordings while they are written."""
