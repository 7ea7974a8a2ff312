"""C that only the Python package needs. It is not among the recorder's sources."""
