"""The record headers that BSD kernels have written, and the words that choose among them.

A ktrace file has no file header. It is in the byte order and word size of the kernel that wrote
it, and each record's header is that kernel's `struct ktr_header`, padding included.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.formats.ktrace.types import TYPES, System, types_of
from unwarp.schema import ByteOrder
from unwarp.values import frozen

Span = tuple[int, int]  # offset and size, in bytes
_NONE = (0, 0)
_LAYOUT = np.dtype(
    [
        ("numbers", "i4", 5),
        ("headers", "i4", (3, 21)),
        ("kinds", "u1", TYPES),
        ("labels", "S8", TYPES),
    ]
)


@frozen
class Layout:
    """One kernel's header."""

    system: System
    version: int | None  # OpenBSD's header with START has none
    word_bytes: int
    header_bytes: int
    seconds: Span
    fraction: Span
    thread: Span = _NONE
    cpu: Span = _NONE
    length: Span = (0, 4)
    type: Span = (4, 2)
    stated_version: Span = _NONE
    pid: Span = (8, 4)
    comm: Span = (12, 20)
    byte_order: ByteOrder = "little"
    relatives: tuple["Layout", ...] = ()  # other versions that the same file may hold

    @property
    def tick_ns(self) -> int:
        """The unit of the header's fraction of a second."""
        return 1000 if self.version == 0 else 1

    def __str__(self) -> str:
        """Return the words that choose this layout."""
        version = [] if self.version is None else [f"v{self.version}"]
        words = [self.system.word, str(8 * self.word_bytes), self.byte_order, *version]
        return ",".join([*words, f"header={self.header_bytes}"])

    @cached_property
    def native(self) -> NDArray[Any]:
        """This layout as a `struct layout`."""
        packed = np.zeros(1, _LAYOUT)
        versions = (self, *self.relatives)
        big_endian = self.byte_order == "big"
        longest = limits.KTRACE_PAYLOAD_BYTES
        packed["numbers"] = (self.system, self.word_bytes, big_endian, longest, len(versions))
        for row, it in enumerate(versions):
            spans = (it.length, it.type, it.stated_version, it.pid, it.comm, it.seconds)
            numbers = sum((*spans, it.fraction, it.thread, it.cpu), ())
            packed["headers"][0, row] = (it.version or 0, it.header_bytes, it.tick_ns, *numbers)
        for number, record_type in types_of(self.system).items():
            packed["kinds"][0, number] = record_type.kind
            packed["labels"][0, number] = record_type.label
        return packed


def _family(*versions: Layout) -> list[Layout]:
    return [replace(it, relatives=tuple(v for v in versions if v is not it)) for it in versions]


def _netbsd(order: ByteOrder) -> list[Layout]:
    def header(version: int, word: int, size: int, *spans: Span) -> Layout:
        # Type and version are the low and the high half of one 32-bit number.
        low, high = ((4, 2), (6, 2)) if order == "little" else ((6, 2), (4, 2))
        plain = Layout(System.NETBSD, version, word, size, spans[0], spans[1])
        thread = spans[2] if version else _NONE
        return replace(plain, thread=thread, type=low, stated_version=high, byte_order=order)

    old = [header(0, 4, 44, (32, 4), (36, 4)), header(1, 4, 44, (32, 4), (36, 4), (40, 4))]
    layouts = [
        *_family(*old, header(2, 4, 48, (32, 8), (40, 4), (44, 4))),
        _family(header(2, 4, 56, (32, 8), (40, 4), (48, 4)), *old)[0],
    ]
    newest = header(2, 8, 56, (32, 8), (40, 8), (48, 4))
    for seconds in (32, 4), (32, 8):
        v0, v1 = header(0, 8, 56, seconds, (40, 8)), header(1, 8, 56, seconds, (40, 8), (48, 4))
        layouts += _family(v0, v1, newest)
    if order == "big":  # also take a plain 16-bit type, where the other systems have it
        plain = [it for it in layouts if it.version == 0]
        layouts += [replace(it, type=(4, 2), stated_version=_NONE, relatives=()) for it in plain]
    return layouts


def _freebsd(order: ByteOrder) -> list[Layout]:
    layouts = []
    for word, sizes, seconds, fraction, thread, cpu in (
        (4, (44, 48), (32, 4), (36, 4), (40, 4), (44, 4)),
        (4, (56, 56), (32, 8), (40, 4), (48, 4), (52, 4)),
        (8, (56, 64), (32, 8), (40, 8), (48, 8), (56, 4)),
    ):
        v0 = Layout(System.FREEBSD, 0, word, sizes[0], seconds, fraction, thread, byte_order=order)
        v1 = replace(v0, version=1, header_bytes=sizes[1], cpu=cpu, stated_version=(6, 2))
        layouts += _family(v0, v1)
    return layouts


def _openbsd(order: ByteOrder) -> list[Layout]:
    layouts = []
    for word, size, seconds, fraction, comm, length_at in (
        (4, 44, (12, 4), (16, 4), (20, 17), 40),
        (4, 48, (12, 8), (20, 4), (24, 17), 44),
        (4, 52, (12, 8), (20, 4), (24, 24), 48),
        (4, 56, (16, 8), (24, 4), (32, 17), 52),
        (4, 64, (16, 8), (24, 4), (32, 24), 56),
        (8, 64, (16, 8), (24, 8), (32, 24), 56),
        (8, 64, (16, 4), (24, 8), (32, 24), 56),
    ):
        plain = Layout(System.OPENBSD, None, word, size, seconds, fraction, (8, 4), comm=comm)
        length = (length_at, word)
        layouts.append(replace(plain, length=length, type=(0, 4), pid=(4, 4), byte_order=order))
    return layouts


def _others(order: ByteOrder) -> list[Layout]:
    def dragonfly(word: int, size: int, seconds: Span, fraction: Span) -> Layout:
        cpu = (7 if order == "little" else 6, 1)
        plain = Layout(System.DRAGONFLY, 0, word, size, seconds, fraction, (12, 4), cpu)
        return replace(plain, comm=(16, 17))

    layouts = [
        Layout(System.DARWIN, 0, 4, 44, (32, 4), (36, 4)),
        Layout(System.EARLY_OPENBSD, 0, 4, 44, (32, 4), (36, 4)),
        Layout(System.EARLY_OPENBSD, 0, 8, 56, (32, 8), (40, 8)),
        dragonfly(4, 48, (36, 4), (40, 4)),
        dragonfly(8, 64, (40, 8), (48, 8)),
    ]
    return [replace(it, byte_order=order) for it in layouts]


@cache
def layouts_matching(words: str | None) -> Sequence[Layout]:
    """Return the layouts that fit some words, such as `netbsd,32,big,v1`; without any, all."""
    orders: tuple[ByteOrder, ...] = ("little", "big")
    builders = (_netbsd, _freebsd, _openbsd, _others)
    layouts = [layout for order in orders for build in builders for layout in build(order)]
    spoken = re.findall(r"[^\s,]+", (words or "").lower())
    wanted = {re.sub(r"-?(bits?|endian)$", "", word) for word in spoken}
    matching = [layout for layout in layouts if wanted <= set(str(layout).split(","))]
    if not matching:
        raise UnwarpError(
            None,
            f'no ktrace layout matches "{words}"',
            "Give any of these, with commas between: a system (netbsd, freebsd, openbsd, "
            "dragonfly, darwin), a word size (32, 64), a byte order (little, big), a header "
            "version (v0, v1, v2), a header size (header=56).",
        )
    return matching
