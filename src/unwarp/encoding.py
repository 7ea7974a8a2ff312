"""The encoding of any text that people save: logs, tables, job files."""

_SAVED_AS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(sample: bytes) -> str:
    """Return the codec for a text, or for its start. The codec consumes a byte order mark."""
    import chardet

    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_SAVED_AS)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")
