"""Write metadata again, as TSDL or as CTF 2. The streams' bytes mean the same under either."""

from typing import Literal

from unwarp.formats.ctf.metadata.content import Metadata


def metadata_bytes(metadata: Metadata, version: Literal[1, 2]) -> bytes:
    """Return the contents of a metadata file in CTF 1.8 (version 1) or in CTF 2.

    Raises `UnwarpError`, naming the field, if CTF 1.8 has no way to describe one.
    """
    if version == 1:
        from unwarp.formats.ctf.metadata.tsdl.write import write_tsdl

        return write_tsdl(metadata).encode(errors="replace")
    from unwarp.formats.ctf.metadata.ctf2.write import write_ctf2

    return write_ctf2(metadata).encode(errors="replace")
