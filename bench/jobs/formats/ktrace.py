"""ktrace files of every layout, and kdump's text."""

from collections import defaultdict

from jobs.clocks import SECOND
from jobs.formats.base import File, Format, Written, seal, stamps_of
from jobs.traffic import RECEIVE, SEND
from support import ktrace

_EPOCH_NS = ktrace.T0 // SECOND * SECOND


class Ktrace(Format):
    """A record's identity is its command's name."""

    name, most_cpus = "ktrace", 1
    words = {SEND: ("SYSRET", "value"), RECEIVE: ("GENIO", "fd")}  # noqa: RUF012

    def __init__(self, random):
        super().__init__(random)
        self.layout, self.order = (
            random.choice(list(ktrace.HEADERS)),
            random.choice(("little", "big")),
        )
        self.kernel = ktrace.Kernel(self.layout, self.order)
        self.hz = SECOND // self.kernel.tick_ns

    def _record(self, record, time_ns):
        at, comm = time_ns + _EPOCH_NS - ktrace.T0, b"%d.%x" % (record.ident, seal(record.ident))
        if record.kind == SEND:
            return self.kernel.ret(4, record.key, at, comm=comm)
        if record.kind == RECEIVE:
            return self.kernel.io(record.key, 0, b"message", at, comm=comm)
        if record.ident % 2:
            return self.kernel.call(3, [3, 0xBFBFE90C, 64], at, comm=comm)
        return self.kernel.namei(b"/etc/motd", at, comm=comm)

    def write(self, path, streams):
        (records,), path = streams, path.with_suffix(".out")
        times_ns = self.times_ns(records)
        at = times_ns[0] + _EPOCH_NS - ktrace.T0
        head = self.kernel.start(at) if self.kernel.version is None else b""
        parts = list(map(self._record, records, times_ns))
        file = File.joined(path, head, records, parts)
        return Written(path, [file], _EPOCH_NS, stamps_of(streams))

    def identify(self, event):
        if event["name"] == "START":
            return 0
        ident, _, sealed = event["context"]["comm"].partition(".")
        is_number = ident.isascii() and ident.isdigit()
        return int(ident) if is_number and sealed == f"{seal(int(ident)):x}" else None


class Kdump(Format):
    """A listing's events have no fields, so a line is known by its time."""

    name, most_cpus, is_writable = "kdump text", 1, False

    def __init__(self, random):
        super().__init__(random)
        self.flag, self.hz = random.choice(("-T", "-R", "-R")), random.choice((10**6, SECOND))
        self.is_mended, self.quote = random.random() < 0.5, random.choice(("", "", "> "))
        self._idents = defaultdict(list)

    def _seconds(self, ticks):
        sign = "-" * (ticks < 0 and self.is_mended)
        whole, fraction = divmod(abs(ticks) if sign else ticks, self.hz)
        return f"{sign}{whole}.{fraction:0{len(str(self.hz)) - 1}}"

    def write(self, path, streams):
        (records,), (stamps,) = streams, stamps_of(streams)
        times_ns = self.times_ns(records)
        origin_ns = _EPOCH_NS if self.flag == "-T" else -times_ns[0]
        for record, time_ns in zip(records, times_ns, strict=True):
            self._idents[origin_ns + time_ns].append(record.ident)
        since = (
            [-_EPOCH_NS * self.hz // SECOND] * len(stamps)
            if self.flag == "-T"
            else stamps[:1] + stamps
        )
        texts = ("CALL  read(3,0xbfbfe90c,0x40)", 'NAMI  "/etc/motd"', "RET   read 13/0xd")
        lines = [
            f"{self.quote}   693      1 cat      {self._seconds(now - then)} {texts[at % 3]}\n"
            for at, (now, then) in enumerate(zip(stamps, since, strict=False))
        ]
        path = path.with_suffix(".txt")
        file = File.of_lines(path, b"", records, [line.encode() for line in lines])
        # Only a time that starts with "-0." shows that a minus covers the fraction too.
        is_unclear = self.flag == "-R" and not any(" -0." in line for line in lines)
        return Written(path, [file], origin_ns, [stamps], is_unclear=is_unclear)

    def identify(self, event):
        idents = self._idents.get(event["time_ns"])
        return idents.pop(0) if idents else None
