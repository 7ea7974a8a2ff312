"""The recorder: a C library that needs no Python, and `Recorder` over it."""
