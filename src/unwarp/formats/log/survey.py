"""Read a log once, to learn its names, its fields, its hosts and how its times are spelled."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Findings, Place
from unwarp.formats.log import diagnoses
from unwarp.formats.log.lines import WINDOW_BYTES, Lines, Source, coded
from unwarp.guesses import logs as guess
from unwarp.model import Catalog, Ints
from unwarp.schema import Clock, EventClass, Integer, StreamClass, String, Struct
from unwarp.spelling.spans import Spans, Spelling, Times
from unwarp.time import OPEN_LATE, SECOND

_NAMELESS = b"line"
_VALUE = re.compile(rb"(?:\D*\d){3}|.{65}")  # a word such as an address or an id
_NUMBER = r"^(?:0|-?[1-9]\d{0,17})$"
#: What a machine calls itself until it knows its name.
_NO_HOSTS = (b"", b"localhost", b"(none)", b"-")

#: An event's name, and a bit for each field that it has.
Kind = tuple[bytes, int]


def kinds_in(lines: Lines, guesses_names: bool) -> tuple[list[Kind], Ints]:
    """Return the different kinds of some lines, and the position of each line's among them."""
    words, codes = coded(lines.names)
    names = [w if w and not (guesses_names and _VALUE.match(w)) else _NAMELESS for w in words]
    bits = np.zeros(len(lines), np.int64)
    for bit, (name, each) in enumerate(lines.fields.items()):
        bits |= (each.is_present | (name == "message")).astype(np.int64) << bit
    masks = np.unique(bits)
    keys = np.unique(both := codes * len(masks) + masks.searchsorted(bits))
    pairs = (divmod(key, len(masks)) for key in keys.tolist())
    return [(names[code], int(masks[number])) for code, number in pairs], keys.searchsorted(both)


@dataclass
class Survey:
    """`spelling` need only be right about the last digits, and about short steps."""

    source: Source
    spelling: Spelling
    may_restart: bool
    kinds: dict[Kind, int] = field(default_factory=dict)  # with their class ids
    is_number: dict[str, bool] = field(default_factory=dict)  # for each field, in order
    #: For each host, the latest time. They come in the order of their first lines.
    hosts: dict[bytes, int] = field(default_factory=dict)
    labels: dict[bytes, bytes] = field(default_factory=dict)
    turns: int = 0  # how often a line's host is not that of the one before
    edges: list[int] = field(default_factory=lambda: [0])  # at which the log can be split
    holes: list[tuple[int, int]] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    events: int = 0
    last_end: int = 0
    resolution_ns: int = OPEN_LATE
    _last_host: bytes = b""
    _is_done: bool = False

    def stamps(self) -> Iterator[Spans]:
        """Yield all the stamps. The first time, survey the log on the way."""
        end = self.edges[-1] if self._is_done else None
        for lines in self.source.read(0, end, WINDOW_BYTES):
            if not self._is_done:
                self._add(lines)
            yield lines.stamps
        self._is_done = True

    def _add(self, lines: Lines) -> None:
        self.edges.append(lines.end)
        self.holes += lines.holes
        self.findings.extend(lines.findings)
        if not len(lines):
            return
        self.events, self.last_end = self.events + len(lines), int(lines.ends[-1])
        times = self.spelling.read(lines.stamps)
        self.resolution_ns = min(self.resolution_ns, times.finest_ns)
        self._add_kinds(lines)
        self._add_hosts(lines, times)
        for name, each in lines.fields.items():
            numbers = self.source.numbers
            may_be = name != "message" and (numbers is None or name in numbers)
            if self.is_number.setdefault(name, may_be) and each.is_present.any():
                self.is_number[name] = pc.all(
                    pc.match_substring_regex(each.text(), _NUMBER)
                ).as_py()

    def _add_kinds(self, lines: Lines) -> None:
        kinds, rows = kinds_in(lines, self.source.guesses_names)
        new = (kind for kind in dict.fromkeys(kinds) if kind not in self.kinds)
        for kind in islice(new, max(limits.LOG_NAMES - len(self.kinds), 0)):
            self.kinds[kind] = len(self.kinds)
        if (left := np.array([kind not in self.kinds for kind in kinds])[rows]).any():
            self.kinds.setdefault((_NAMELESS, -1), len(self.kinds))
            places = (Place(str(self.source.path), int(at)) for at in lines.starts[left])
            self.findings.add(diagnoses.MANY_NAMES.at_many(places, int(left.sum()), None))

    def _add_hosts(self, lines: Lines, times: Times) -> None:
        hosts, codes = ([b""], 0 * lines.starts) if lines.hosts is None else coded(lines.hosts)
        named = codes[np.array([host not in _NO_HOSTS for host in hosts])[codes]]
        if len(named):
            self.turns += np.count_nonzero(np.diff(named)) + (hosts[named[0]] != self._last_host)
            self._last_host = hosts[named[-1]]
        if len(self.hosts.keys() | hosts) > limits.LOG_HOSTS:
            advice = "Choose the lines of fewer, or give --line to read them all as one clock's."
            raise UnwarpError(self.source.path, f"has more than {limits.LOG_HOSTS} hosts", advice)
        disorder_ns = disorder_of(self.resolution_ns)
        for code, host in enumerate(hosts):
            rows = np.flatnonzero((codes == code) & ~times.is_bad)
            if not len(ns := times.ns[rows]):
                self.hosts.setdefault(host, 0)
                continue
            if host not in self.labels and (label := lines.fields.get("_HOSTNAME")):
                self.labels[host] = label.text()[int(rows[-1])].as_py() or host
            late_ns = -np.diff(ns, prepend=self.hosts.get(host, ns[0]))
            self.hosts[host] = int(ns[-1])
            is_small = (late_ns > 0) & (late_ns <= disorder_ns)
            restarts = is_small & (ns <= late_ns) & self.may_restart
            self._note(diagnoses.RESTART, lines.starts[rows[restarts]], late_ns[restarts])
            is_late = is_small & ~restarts
            self._note(diagnoses.THREADS, lines.starts[rows[is_late]], late_ns[is_late])

    def _note(self, diagnosis: Diagnosis, offsets: Ints, sizes_ns: Ints) -> None:
        if len(offsets):
            found = zip(offsets, sizes_ns, strict=True)
            places = (Place(str(self.source.path), int(at), int(ns)) for at, ns in found)
            self.findings.add(diagnosis.at_many(places, len(offsets), int(sizes_ns.max())))

    def clocks(self) -> dict[str, Sequence[bytes]]:
        """Return the name of each clock, and the hosts whose lines it stamped.

        Hosts that never take turns are one machine that was renamed.
        """
        named = [host for host in self.hosts if host not in _NO_HOSTS]
        owners = named if self.turns > len(named) or self.labels else []
        clocks = defaultdict[str, list[bytes]](list)
        for host in sorted(self.hosts, key=lambda host: host not in owners):
            name = self.labels.get(host, host).decode(errors="replace")
            name += f"-{len(clocks)}" * (name in clocks)
            clocks[name if host in owners else next(iter(clocks), "log")].append(host)
        return dict(clocks)

    def catalog(self, clock: Clock) -> Catalog:
        shared = StreamClass(clock=clock)
        members = [(n, Integer(64, True) if it else String()) for n, it in self.is_number.items()]
        return Catalog(
            [
                EventClass(
                    name.decode(errors="backslashreplace"),
                    number,
                    shared,
                    Struct(tuple(each for bit, each in enumerate(members) if bits >> bit & 1)),
                )
                for (name, bits), number in self.kinds.items()
            ]
        )


def disorder_of(resolution_ns: int) -> int:
    """Return how late a line may be, and be harmless."""
    return max(guess.DISORDER_NS, min(resolution_ns, SECOND))
