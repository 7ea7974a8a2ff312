"""Read stretches of a trace.dat, which version 7 may have compressed.

Nothing is unpacked beyond the size that its header states, and that size has a limit.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from unwarp import limits
from unwarp.finding import Finding, Place
from unwarp.formats.ftrace import damage
from unwarp.values import frozen

#: How the output of each supported algorithm starts.
SIGNATURES = {"zstd": rb"\x28\xb5\x2f\xfd", "zlib": rb"\x78[\x01\x5e\x9c\xda]"}
CHUNK_HEADER_BYTES = 8
_SEARCH_BYTES = 1 << 16


def read_at(path: Path, offset: int, size: int) -> bytes:
    """Return the bytes that exist in a range. The file is not kept open."""
    with path.open("rb") as file:
        size = min(size, file.seek(0, 2) - offset)
        if size <= 0:
            return b""
        file.seek(offset)
        return file.read(size)


def unpack(algorithm: str, packed: bytes, size: int) -> bytes:
    """Return at most `size` + 1 bytes: fewer if the input is cut, none if it is damaged."""
    if algorithm == "zlib":
        try:
            return zlib.decompressobj().decompress(packed, size + 1)
        except zlib.error:
            return b""
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(packed).read(size + 1)
    except zstandard.ZstdError:
        return b""


def pack(algorithm: str, data: bytes) -> bytes:
    if algorithm == "zlib":
        return zlib.compress(data)
    import zstandard

    return zstandard.compress(data)


@frozen
class Extent:
    """Where one CPU's pages, or a latency tracer's text, lie."""

    path: Path
    offset: int
    size: int
    algorithm: str = ""  # if the data is a count followed by compressed chunks
    order: str = "<"  # as the struct module writes it

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the bytes as they are stored."""
        end = min(self.offset + self.size, self.path.stat().st_size)
        for offset in range(self.offset, end, size):
            yield read_at(self.path, offset, min(size, end - offset))

    def cut_at(self, offset: int) -> Finding:
        """Return the finding for a file that ends inside this extent, or before it."""
        ends = f"byte {self.offset + self.size:,}, but the file has {self.path.stat().st_size:,}"
        return damage.CUT_DATA.at(Place(str(self.path), offset, detail=f"It should reach {ends}."))

    def chunk_sizes(self, offset: int) -> tuple[int, int] | None:
        """Return the packed and unpacked size of the chunk at `offset`, if it looks like one."""
        head = read_at(self.path, offset, CHUNK_HEADER_BYTES + 4)
        if not re.match(SIGNATURES[self.algorithm], head[CHUNK_HEADER_BYTES:]):
            return None
        sizes = struct.unpack_from(self.order + "II", head)
        return sizes if all(0 < size <= limits.FTRACE_CHUNK_BYTES for size in sizes) else None

    def _next_chunk(self, offset: int, end: int) -> int:
        """Return the first place after `offset` that looks like a chunk, or else `end`."""
        for start in range(offset + 1, end, _SEARCH_BYTES):
            block = read_at(self.path, start + CHUNK_HEADER_BYTES, _SEARCH_BYTES + 3)
            for match in re.finditer(SIGNATURES[self.algorithm], block):
                if self.chunk_sizes(start + match.start()):
                    return min(start + match.start(), end)
        return end

    def chunks(self) -> Iterator[tuple[int, bytes] | Finding]:
        """Yield the offset and contents of each chunk, and findings for those that are lost."""
        file_size = self.path.stat().st_size
        # Writers differ on whether `size` includes the count; no chunk fits in the difference.
        offset, end = self.offset + 4, self.offset + self.size
        while offset < end:
            sizes = self.chunk_sizes(offset)
            packed_size, size = sizes or (4, 0)
            following = offset + CHUNK_HEADER_BYTES + packed_size
            packed = read_at(self.path, offset + CHUNK_HEADER_BYTES, packed_size)
            data = unpack(self.algorithm, packed, size) if sizes else b""
            if following > file_size and end + 4 > file_size:
                yield offset, data[:size]
                yield self.cut_at(min(offset, file_size))
                return
            if sizes and len(data) == size:
                yield offset, data
                if following <= end + 4 and (following >= end or self.chunk_sizes(following)):
                    offset = following
                    continue
                # Either this chunk's packed size is wrong, or the next chunk is damaged.
                found = self._next_chunk(offset, min(end, file_size))
                if found >= following:
                    offset = following
                    continue
            else:
                found = self._next_chunk(offset, min(end, file_size))
            detail = f"{found - offset:,} bytes are affected."
            yield damage.BAD_CHUNK.at(Place(str(self.path), offset, detail=detail))
            offset = found
