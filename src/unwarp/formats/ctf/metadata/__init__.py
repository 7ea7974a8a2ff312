"""CTF metadata: text to schema, and schema back to text."""
