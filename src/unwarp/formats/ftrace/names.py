"""Texts that records refer to by number: task names, trace_printk() formats, kernel symbols."""

import re
from collections.abc import Mapping

import numpy as np

from unwarp.native import address_of

_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"'}  # all that the kernel escapes


class Names:
    """A sorted table for `repack.c`."""

    def __init__(self, texts: Mapping[int, bytes]) -> None:
        keys = sorted(texts)
        sizes = np.array([len(texts[key]) + 1 for key in keys], np.int64)
        self._keys = np.array(keys, np.uint64)
        self._starts = sizes.cumsum() - sizes
        self._texts = np.frombuffer(b"\0".join([*map(texts.__getitem__, keys), b""]), np.uint8)

    def describe(self) -> list[int]:
        """Return the members of `struct names`, which hold while this object lives."""
        return [len(self._keys), *map(address_of, (self._keys, self._starts, self._texts))]


def parse_comms(text: bytes) -> Names:
    """Parse `saved_cmdlines`."""
    return Names({int(pid): comm for pid, comm in re.findall(rb"(?m)^(\d{1,9}) (.*)", text)})


def parse_constants(text: bytes) -> Names:
    """Parse `printk_formats`. A final newline is dropped, as it is in a report."""
    formats = {}
    for address, quoted in re.findall(rb'(?m)^0x([0-9a-f]{1,16}) : "(.*)"$', text):
        plain = re.sub(rb'\\([nt"])', lambda match: _ESCAPES[match[1]], quoted)
        formats[int(address, 16)] = plain.removesuffix(b"\n")
    return Names(formats)


def parse_symbols(text: bytes) -> Names:
    """Parse `kallsyms`. Its addresses are all zero if the recorder was not allowed to see them."""
    found = re.findall(rb"(?m)^([0-9a-f]{1,16}) [^aA\n] ([^\s$]\S*)", text)
    symbols = {int(address, 16): name for address, name in reversed(found)}
    symbols.pop(0, None)
    return Names(symbols)
