"""Names for the numbers of system calls, errors and signals, packed as a `struct names`.

A file names no release. The tables therefore hold what is true in every release that was
compared, and tell the meanings of a reused number apart by the call's arguments.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from unwarp.formats.ktrace.types import System
from unwarp.model import Bytes

_NAMES = np.dtype(
    [
        ("calls", "i4", 1024),
        ("errors", "i4", 128),
        ("messages", "i4", 128),
        ("signals", "i4", 128),
        ("restart", "i4"),
        ("meaning_count", "i4"),
        ("meanings", "i4", (64, 5)),
    ]
)
_MEANING = re.compile(r"(\w+)/(\d+)(?:-(\d+))?(?::(\w+))?")
_FIRST_ARGUMENTS = {None: -1, "number": 0, "address": 1}


def _lines(file: str, system: System) -> Iterator[tuple[int, list[str]]]:
    applies = False
    for line in Path(__file__).with_name(file).read_text("ascii").splitlines():
        if line.startswith("["):
            applies = system.word in line.strip("[]").split()
        elif applies and line[:1].isdigit():
            number, *words = line.split()
            yield int(number), words


def _runs(file: str, system: System) -> Iterator[tuple[int, str]]:
    for first, names in _lines(file, system):
        yield from enumerate(names, first)


@cache
def packed_names(system: System, with_calls: bool) -> Bytes:
    """Return a system's names. The C core writes to them, so each reading takes a copy."""
    tables, text = np.zeros(1, _NAMES), bytearray(1)

    def stored(name: str) -> int:
        text.extend(name.encode() + b"\0")
        return len(text) - len(name) - 1

    meanings = []
    for number, name in _runs("calls.txt", system) if with_calls else ():
        if "/" not in name:
            tables["calls"][0, number] = stored(name)
        for it in _MEANING.finditer(name):
            counts = (int(it[2]), int(it[3] or it[2]))
            meanings.append((number, *counts, _FIRST_ARGUMENTS[it[4]], stored(it[1])))
    for row, meaning in enumerate(meanings):
        tables["meanings"][0, row] = meaning
    for number, (name, *message) in _lines("errors.txt", system):
        tables["errors"][0, number] = stored(name)
        tables["messages"][0, number] = stored(" ".join(message))
    for number, name in _runs("signals.txt", system):
        tables["signals"][0, number] = stored(name)
    tables["meaning_count"] = len(meanings)
    tables["restart"] = -3 if system is System.NETBSD else -1
    return np.frombuffer(tables.tobytes() + bytes(text), np.uint8)
