"""Find the trace text in a file, and hand it over as UTF-8, a window at a time.

The text may be the whole file, a part of a systrace page, what `atrace -z` compressed, or a
latency tracer's output in a trace.dat. Offsets are exact in plain text, and in UTF-16 that
is all ASCII; in compressed text they count unpacked bytes.
"""

import codecs
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from unwarp.encoding import encoding_of
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.formats.base import HEAD_BYTES
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.compression import SIGNATURES, Extent, read_at
from unwarp.formats.pasting import ESCAPE, LOG_PREFIX
from unwarp.model import Ints
from unwarp.values import frozen

_Position = TypeVar("_Position", int, Ints)
_BLOCK_BYTES = 1 << 20
_DEFLATED = re.compile(rb"(?:.{0,200}\n)?TRACE:\r?\n(?=" + SIGNATURES["zlib"] + rb")")
_HTML = re.compile(r"\s*<(!doctype html|html|head)", re.IGNORECASE)
_PREFIX = re.compile(rb"(?m)^(?:> ?)*+" + LOG_PREFIX)
_EVENT = re.compile(
    rb".{0,200}?-\d+\s+(\(.{1,9}\)\s+)?(\[\d+\]\s*(\S+\s+)?|\d+[^\d\s]\S{3,5}\s+)\d+(\.\d+|us.)?: "
    rb"|\s*\d+\.\d{6} \| +\d+\) "
)
_COLOURED = re.compile(rb"(?m)^[^\n\x1b]*+\x1b.*")


def _encoding_of(head: bytes) -> tuple[str, int]:
    """Narrow text passes as it is, since the kernel's names are any bytes."""
    encoding, mark_size = encoding_of(head)
    return encoding if encoding.startswith("utf-16") else "utf-8", mark_size


def readable(head: bytes) -> str:
    """Return the start of a file as text."""
    if deflated := _DEFLATED.match(head):
        try:
            head = zlib.decompressobj().decompress(head[deflated.end() :], HEAD_BYTES)
        except zlib.error:
            return ""
    encoding, mark_size = _encoding_of(head)
    return head[mark_size:].decode(encoding, errors="replace")


def lines_of(text: str) -> list[tuple[str, bool, bool]]:
    """Return the bare lines, whether each is an event, and whether it had a log's prefix."""
    whole = [line[:400] for line in ESCAPE.sub(b"", text.encode()).splitlines()]
    bare = ((_PREFIX.sub(b"", line), line) for line in whole)
    return [
        (line.decode(errors="replace"), bool(_EVENT.match(line)), line != old)
        for line, old in bare
        if line.strip()
    ]


def is_html(text: str) -> bool:
    """Whether a file that starts with this text is a web page."""
    return bool(_HTML.match(text))


@frozen
class Source:
    """Where a trace's text lies, and how it is stored."""

    extent: Extent
    encoding: str = "utf-8"
    deflated: bool = False
    line_end: bytes = b"\n"
    is_logged: bool = False  # its lines have a log's prefix, or marks of quotation

    def bare(self, lines: bytes) -> bytes:
        """Blank colours and prefixes with carriage returns, so that every line keeps its place."""
        if b"\x1b" in lines:
            lines = _COLOURED.sub(lambda m: ESCAPE.sub(b"", m[0]).ljust(len(m[0]), b"\r"), lines)
        return _PREFIX.sub(lambda m: b"\r" * len(m[0]), lines) if self.is_logged else lines

    def offset_of(self, position: _Position) -> _Position:
        """Return the file offset for a position in the UTF-8 text."""
        return self.extent.offset + position * (1 if self.encoding == "utf-8" else 2)

    def blocks(self, size: int) -> Iterator[bytes | Finding]:
        """Yield the text in pieces of about `size` bytes, and findings for what is unreadable."""
        decoder = codecs.getincrementaldecoder(self.encoding)(errors="replace")
        for block in self._inflate(size) if self.deflated else self._stored(size):
            if isinstance(block, bytes) and self.encoding != "utf-8":
                block = decoder.decode(block).encode()
            if isinstance(block, bytes) and self.line_end != b"\n":
                block = block.replace(self.line_end, b"\n")
            yield block

    def _stored(self, size: int) -> Iterator[bytes | Finding]:
        if not self.extent.algorithm:
            return self.extent.blocks(size)
        return (each if isinstance(each, Finding) else each[1] for each in self.extent.chunks())

    def _inflate(self, size: int) -> Iterator[bytes | Finding]:
        inflater, offset = zlib.decompressobj(), self.extent.offset
        try:
            while not inflater.eof:
                packed = read_at(self.extent.path, offset, min(size, HEAD_BYTES))
                text = inflater.decompress(packed, size)
                if not packed and not text:
                    yield damage.CUT_DATA.at(Place(str(self.extent.path), offset))
                    return
                offset += len(packed) - len(inflater.unconsumed_tail)
                yield text
        except zlib.error as error:
            detail = f"The rest of the file is lost: {error}."
            yield damage.BAD_CHUNK.at(Place(str(self.extent.path), offset, detail=detail))


def _search(path: Path, wanted: bytes, start: int) -> int | None:
    for offset in range(start, path.stat().st_size, _BLOCK_BYTES):
        found = read_at(path, offset, _BLOCK_BYTES + len(wanted)).find(wanted)
        if found >= 0:
            return offset + found
    return None


def _in_page(path: Path, encoding: str) -> tuple[int, int | None]:
    """Return where the text starts and ends. The viewer's code mentions the header, but quoted."""
    for opening in ("\n# tracer: ", '"# tracer: nop\\n\\', '<script class="trace-data"'):
        start = _search(path, opening.encode(encoding), 0)
        if start is not None:
            return start, _search(path, "</script>".encode(encoding), start)
    raise UnwarpError(
        path,
        "this systrace page holds no ftrace text",
        "Record it again with a kernel category, such as: systrace sched",
    )


def find_source(path: Path) -> Source:
    """Return the text in a file that is not a trace.dat."""
    head, size = read_at(path, 0, HEAD_BYTES), path.stat().st_size
    if deflated := _DEFLATED.match(head):
        return Source(Extent(path, deflated.end(), size - deflated.end()), deflated=True)
    (encoding, start), text, end = _encoding_of(head), readable(head), None
    if is_html(text):
        start, end = _in_page(path, encoding)
    line_end = b"\r" if "\r" in text and "\n" not in text else b"\n"
    is_logged = any(is_event and has_prefix for _, is_event, has_prefix in lines_of(text))
    extent = Extent(path, start, (end or size) - start)
    return Source(extent, encoding, line_end=line_end, is_logged=is_logged)


class Windows:
    """The text as windows that start with what the parser left of the previous one."""

    #: More than any event with the line after it, so what is left must be an endless line.
    _MOST_LEFT_BYTES = 3 << 20

    def __init__(
        self, source: Source, size: int, bare: Callable[[bytes], bytes] | None = None
    ) -> None:
        self._blocks, self._bare = source.blocks(size), bare or source.bare
        self._open = b""  # a line that is not whole yet
        self.text = b""
        self.position = 0  # of `text` in the whole
        self.is_last = False  # the parser must not wait for more
        self.findings: list[Finding] = []

    def advance(self, consumed: int, stopped_early: bool) -> bool:
        """Drop what was parsed, and read on unless the parser's output was full."""
        self.text, self.position = self.text[consumed:], self.position + consumed
        if not stopped_early:
            self.is_last = len(self.text) + len(self._open) > self._MOST_LEFT_BYTES
            for block in () if self.is_last else self._blocks:
                if isinstance(block, bytes):
                    lines, newline, self._open = (self._open + block).rpartition(b"\n")
                    self.text += self._bare(lines + newline)
                    return True
                self.findings.append(block)
            self.text, self._open, self.is_last = self.text + self._bare(self._open), b"", True
        return bool(self.text)
