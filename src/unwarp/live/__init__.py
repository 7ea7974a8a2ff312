"""A clock that places readings while its samples still come in, in C and Python."""
