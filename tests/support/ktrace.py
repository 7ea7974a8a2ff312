"""Write ktrace files as each kernel does, from `struct` formats of its headers."""

import struct
from dataclasses import dataclass

from unwarp.finding import Findings
from unwarp.formats.find import open_traces
from unwarp.model import EXCUSED, Request
from unwarp.writers.text import text_pages
from unwarp.writers.text_programs import Style

SECOND = 10**9
T0 = 1_280_936_334 * SECOND + 715_000_000
CALL, RET, NAMEI, GENIO, PSIG, CSW, EMUL = range(1, 8)
_CLASSIC, _STARTED = "length kind pid comm seconds fraction", "kind pid tid seconds fraction comm"
_VERSIONED = "length kind version pid comm seconds fraction tid cpu"
_DRAGONFLY = "length kind flags pid tid comm seconds fraction pointer"

#: name: system, word size, version, the header's format, its members. `x` is padding.
HEADERS = {
    "netbsd-v0-32": ("netbsd", 4, 0, "iIi20siiI", f"{_CLASSIC} pointer"),
    "netbsd-v0-64": ("netbsd", 8, 0, "iIi20sqqQ", f"{_CLASSIC} pointer"),
    "netbsd-v0-64-short": ("netbsd", 8, 0, "iIi20si4xqQ", f"{_CLASSIC} pointer"),
    "netbsd-v1-32": ("netbsd", 4, 1, "iIi20siii", f"{_CLASSIC} tid"),
    "netbsd-v1-64": ("netbsd", 8, 1, "iIi20si4xqi4x", f"{_CLASSIC} tid"),
    "netbsd-v1-sparc64": ("netbsd", 8, 1, "iIi20sqqi4x", f"{_CLASSIC} tid"),
    "netbsd-v2-i386": ("netbsd", 4, 2, "iIi20sqii", f"{_CLASSIC} tid"),
    "netbsd-v2-arm": ("netbsd", 4, 2, "iIi20sqi4xi4x", f"{_CLASSIC} tid"),
    "netbsd-v2-64": ("netbsd", 8, 2, "iIi20sqqi4x", f"{_CLASSIC} tid"),
    "freebsd-v0-i386": ("freebsd", 4, 0, "iH2xi20siii", f"{_CLASSIC} tid"),
    "freebsd-v0-arm": ("freebsd", 4, 0, "iH2xi20sqi4xi4x", f"{_CLASSIC} tid"),
    "freebsd-v0-64": ("freebsd", 8, 0, "iH2xi20sqqq", f"{_CLASSIC} tid"),
    "freebsd-v1-i386": ("freebsd", 4, 1, "iHhi20siiii", _VERSIONED),
    "freebsd-v1-arm": ("freebsd", 4, 1, "iHhi20sqi4xii", _VERSIONED),
    "freebsd-v1-64": ("freebsd", 8, 1, "iHhi20sqqqi4x", _VERSIONED),
    "darwin": ("darwin", 4, 0, "ih2xi20siiI", f"{_CLASSIC} pointer"),
    "openbsd-early-32": ("openbsd", 4, 0, "ih2xi20siiI", f"{_CLASSIC} pointer"),
    "openbsd-early-64": ("openbsd", 8, 0, "ih2xi20sqqQ", f"{_CLASSIC} pointer"),
    "openbsd-2012": ("openbsd", 4, None, "Iiiii17s3xI", f"{_STARTED} length"),
    "openbsd-i386-17": ("openbsd", 4, None, "Iiiqi17s3xI", f"{_STARTED} length"),
    "openbsd-i386-24": ("openbsd", 4, None, "Iiiqi24sI", f"{_STARTED} length"),
    "openbsd-arm-17": ("openbsd", 4, None, "Iii4xqi4x17s3xI", f"{_STARTED} length"),
    "openbsd-arm-24": ("openbsd", 4, None, "Iii4xqi4x24sI4x", f"{_STARTED} length"),
    "openbsd-64-17": ("openbsd", 8, None, "Iii4xqq17s7xQ", f"{_STARTED} length"),
    "openbsd-64-24": ("openbsd", 8, None, "Iii4xqq24sQ", f"{_STARTED} length"),
    "dragonfly-32": ("dragonfly", 4, 0, "ihHii17s3xiiI", _DRAGONFLY),
    "dragonfly-64": ("dragonfly", 8, 0, "ihHii17s7xqqQ", _DRAGONFLY),
}


class Kernel:
    """Each method returns one record. `at` is in nanoseconds after T0."""

    def __init__(self, name="netbsd-v1-32", order="little"):
        self.system, self.word, self.version, header, members = HEADERS[name]
        self.order, self._mark = order, "<" if order == "little" else ">"
        self._header, self.members = struct.Struct(self._mark + header), members.split()
        self.header_bytes, self.tick_ns = self._header.size, 1000 if self.version == 0 else 1

    def pack(self, layout, *values):
        """In `layout`, W is a word, and _ pads an int to one."""
        word, gap = ("Q", "4x") if self.word == 8 else ("I", "")
        return struct.pack(self._mark + layout.replace("W", word).replace("_", gap), *values)

    def record(self, kind, payload, at, pid=693, tid=1, comm=b"cat", drop=False, length=None):
        if self.system == "netbsd":
            kind |= self.version << 16
        if self.system == "freebsd":
            kind |= 0x4000 * self.version | 0x8000 * drop
        seconds, ns = divmod(T0 + at, SECOND)
        values = {"kind": kind, "pid": pid, "tid": tid, "cpu": 3, "flags": 0x301, "version": 1}
        values |= {"seconds": seconds, "fraction": ns // self.tick_ns, "pointer": 0xC0589AA0}
        values |= {"length": len(payload) if length is None else length, "comm": comm + b"\0old"}
        return self._header.pack(*(values[member] for member in self.members)) + payload

    def start(self, at):
        return self.record(int.from_bytes(b"KTR\0", self.order), b"", at, pid=-1, tid=-1)

    def call(self, number, arguments, at, **header):
        count = len(arguments)
        if self.system in ("netbsd", "openbsd"):
            payload = self.pack("ii" + "W" * count, number, count * self.word, *arguments)
        else:
            words = ("Q" if self.system == "darwin" else "W") * count
            payload = self.pack("hh_" + words, number, count, *arguments)
        return self.record(CALL, payload, at, **header)

    def ret(self, number, value, at, errno=0, **header):
        if self.version is None:
            payload = self.pack("ii", number, errno) + (b"" if errno else self.pack("W", value))
        else:
            payload = self.pack("h2xi" + "WI"[self.system == "openbsd"], number, errno, value)
            payload += self.pack("W", 0) * (self.system == "netbsd")
        return self.record(RET, payload, at, **header)

    def namei(self, path, at, **header):
        return self.record(NAMEI, path, at, **header)

    def io(self, fd, wrote, data, at, **header):
        return self.record(GENIO, self.pack("ii", fd, wrote) + data, at, **header)

    def signal(self, number, handler, mask, code, at, **header):
        if self.system in ("openbsd", "darwin"):
            rest = self.pack("Ii", mask, code)
        elif self.system == "netbsd":
            rest = self.pack("I12xi_", mask, code)
        else:
            rest = self.pack("iI12x_", code, mask)
        return self.record(PSIG, self.pack("i_W", number, handler) + rest, at, **header)

    def switch(self, out, at, **header):
        return self.record(CSW, self.pack("ii", out, 0), at, **header)

    def emul(self, at, name=b"netbsd", **header):
        return self.record(EMUL, name, at, **header)

    def session(self, rounds=1):
        """A process that opens, reads and is signalled: seven records a round, 1 ms apart."""
        records = [self.start(0)] if self.version is None else []
        for at in range(10**6, rounds * 7 * 10**6, 7 * 10**6):
            records += [
                self.call(5, [0x8048000, 2], at),
                self.namei(b"/etc/motd", at + 1 * 10**6),
                self.ret(5, 0, at + 2 * 10**6, errno=2),
                self.call(3, [3, 0xBFBFE90C, 64], at + 3 * 10**6),
                self.io(3, 0, b"hello, world\n", at + 4 * 10**6),
                self.ret(3, 13, at + 5 * 10**6),
                self.signal(2, 0x8049000, 0x4000, 7, at + 6 * 10**6),
            ]
        return records


@dataclass
class Read:
    """What the reader yields for a file."""

    offsets: list
    times: list  # after T0
    excused: list  # rows
    findings: list

    @property
    def places(self):
        return [(it.code, it.verdict, at.offset) for it in self.findings for at in it.places]


def offsets_of(records):
    offsets = [0]
    for record in records:
        offsets.append(offsets[-1] + len(record))
    return offsets


def saved(folder, records, name="ktrace.out"):
    (folder / name).write_bytes(records if isinstance(records, bytes) else b"".join(records))
    return folder / name


def read(path, **request):
    ((stream,),) = [trace.streams for trace in open_traces([path])]
    batches = list(stream.batches(Request(**request)))
    rows = [row for it in batches for row in it.events[["offset", "time_ns", "flags"]].tolist()]
    return Read(
        [offset for offset, _, _ in rows],
        [time_ns - T0 for _, time_ns, _ in rows],
        [row for row, (_, _, flags) in enumerate(rows) if flags & EXCUSED],
        Findings(finding for batch in batches for finding in batch.findings).worst_first(),
    )


def printed(path, style="jsonl"):
    """Return the lines that `dump` prints, without starting a process."""
    ((stream,),) = [trace.streams for trace in open_traces([path])]
    pages = text_pages(stream.batches(Request()), Style[style.upper()], "absolute", 0)
    return b"".join(page.tobytes() for page in pages).decode().split("\n")[:-1]
