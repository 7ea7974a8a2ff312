"""CTF traces: folders of a metadata file and stream files."""
