"""The encoding of any text that people save: traces, tables, job files."""

import codecs

_SAVED_AS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(sample: bytes) -> tuple[str, int]:
    """Return a codec that decodes a text from any character on, and the size of its mark."""
    import chardet

    text = sample[: (len(sample.rstrip(b"\0")) + 3) // 4 * 4]  # without space never written
    found = chardet.detect(text, max_bytes=len(text) + 1, include_encodings=_SAVED_AS)
    name = codecs.lookup(found["encoding"] or "ascii").name
    order = "-le" if sample.startswith(codecs.BOM_LE) else "-be"
    fixed = {"ascii": "utf-8", "utf-8-sig": "utf-8", "utf-16": name + order, "utf-32": name + order}
    return fixed.get(name, name), len("".encode(name))
