"""Healthy files of each format. A module here has the format's name, and its `SAMPLES`."""

from collections.abc import Callable
from typing import NamedTuple


class Sample(NamedTuple):
    build: Callable  # writes events with some times to a path
    tool: Callable | None  # its own reader's times; None if Linux has no such reader
    cut_bytes: int = 5  # so many from the end lie inside the last record


def as_file(contents):
    return lambda path, times: path.write_bytes(bytes(contents(times)))
