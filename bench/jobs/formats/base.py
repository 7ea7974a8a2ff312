"""What a writer is given, and what it tells of the bytes that it wrote."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

from jobs.clocks import SECOND
from jobs.traffic import RECEIVE, SEND

TODAY_NS = 1_800_000_000 * SECOND


def seal(ident):
    """Return 32 bits without a zero byte, by which a damaged identity is known."""
    return ident * 2654435761 % 2**32 | 0x01010101


@dataclass
class File:
    path: Path
    spans: dict  # by identity: the bytes of each record, as (first, end)
    clean_ends: set = field(default_factory=set)  # sizes at which it would be a sound file
    blocks: list = field(default_factory=list)  # packets or pages, as (first, end)
    is_bare: bool = False  # nothing marks where a record starts

    @classmethod
    def joined(cls, path, head, records, parts):
        """Write a head, and then the bytes of each record."""
        path.write_bytes(head + b"".join(parts))
        edges = list(accumulate(map(len, parts), initial=len(head)))
        spans = zip(records, pairwise(edges), strict=True)
        return cls(path, {record.ident: span for record, span in spans}, set(edges))

    @classmethod
    def of_lines(cls, path, head, records, lines):
        """Sound text may lack its last line's ending, or have blanks after it."""
        file = cls.joined(path, head, records, lines)
        for (first, _), line in zip(file.spans.values(), lines, strict=True):
            file.clean_ends.update(range(first, first + len(line) - len(line.lstrip(b"> ")) + 1))
            file.clean_ends.update(range(first + len(line.rstrip()), first + len(line)))
        return file


@dataclass
class Written:
    path: Path
    files: list
    origin_ns: int  # what a reader adds to a stamp
    as_read: list  # for each stream, its clock values in file order, as its format defines them
    hides_laps: bool = False  # a packet ends whole periods after what its last stamp reads as
    is_unclear: bool = False  # its format leaves the size of a step back open


class Format:
    """One way to store a host's trace, with its settings drawn. A stamp counts `hz`."""

    name: str
    hz = SECOND
    most_cpus = 4
    period = None  # of a narrow stamp, in its own unit
    disorder_ns = 0  # how far its stamps may fall without a fault
    is_writable = True
    holds_samples = False
    #: The name and the key's field of each end of a message.
    words = {SEND: (SEND, "key"), RECEIVE: (RECEIVE, "key")}  # noqa: RUF012

    def __init__(self, random):
        self.random = random

    def __str__(self):
        settings = {k: v for k, v in vars(self).items() if isinstance(v, int | str)}
        return f"{self.name} {settings}"

    def write(self, path, streams):
        """Write a list of records for each CPU. The format may add a suffix to the path."""
        raise NotImplementedError

    def identify(self, event):
        """Return the identity in a line of `unwarp dump`, or None if it is damaged."""
        # One damaged value may make text of its whole column.
        texts = [str(event["fields"].get(name)) for name in ("ident", "seal")]
        ident, sealed = (int(each) if each.isascii() and each.isdigit() else 0 for each in texts)
        return ident if sealed == seal(ident) else None

    def stamp(self, records, clock):
        """Give records the stamps of a clock, which may be coarser than the file's unit."""
        for record, ticks in zip(records, clock.ticks([r.instant for r in records]), strict=True):
            record.stamp = ticks * self.hz // clock.hz

    def times_ns(self, records):
        return [record.stamp * SECOND // self.hz for record in records]


def stamps_of(streams):
    return [[record.stamp for record in stream] for stream in streams]
