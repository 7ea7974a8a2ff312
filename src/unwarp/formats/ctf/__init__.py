"""The Common Trace Format, 1.8 and 2, and the recorder's folders, which are CTF with samples."""
