"""trace.dat files, and the text of the kernel and of `trace-cmd report`."""

from heapq import merge

from jobs.clocks import SECOND
from jobs.formats.base import File, Format, Written, seal, stamps_of
from jobs.traffic import KINDS
from make_trace_dat import Instance, Machine, TraceDat, event_format

_FIELDS = [("u32 ident", 8, 4, 0), ("u32 key", 12, 4, 0), ("u32 seal", 16, 4, 0)]
_FIRST_ID, _RECORD_HEADER = 40, 4


class Dat(Format):
    name = "trace.dat"

    def __init__(self, random):
        super().__init__(random)
        self.order, self.word_size = random.choice("<<>"), random.choice((4, 8, 8))
        self.version, self.clock = random.choice((6, 7)), random.choice(("mono", "local", "boot"))
        self.compression = random.choice(("none", "none", "zlib", "zstd"))

    def write(self, path, streams):
        machine = Machine(self.order, self.word_size)
        bodies = {
            r.ident: machine.body(
                _FIRST_ID + KINDS.index(r.kind),
                1,
                machine.pack("3I", r.ident, r.key, seal(r.ident)),
            )
            for stream in streams
            for r in stream
        }
        pages = [machine.pages((r.stamp, bodies[r.ident]) for r in stream) for stream in streams]
        formats = [event_format(kind, _FIRST_ID + at, _FIELDS) for at, kind in enumerate(KINDS)]
        instances, path = [Instance(pages, clock=self.clock)], path.with_suffix(".dat")
        data = bytes(TraceDat(instances, machine, self.version, self.compression, formats))
        path.write_bytes(data)
        files = []
        if self.version == 6 or self.compression == "none":
            found = {ident: data.index(body) for ident, body in bodies.items()}
            spans = {i: (at - _RECORD_HEADER, at + len(bodies[i])) for i, at in found.items()}
            size = machine.page_size
            files = [File(path, spans, blocks=[(a, a + size) for a in range(0, len(data), size)])]
        return Written(path, files, 0, stamps_of(streams))


class Text(Format):
    name = "ftrace text"

    def __init__(self, random):
        super().__init__(random)
        self.style = random.choice(("kernel", "kernel", "report", "report -t"))
        self.hz = SECOND if self.style == "report -t" else 10**6
        self.ending = random.choice(("\n", "\n", "\r\n"))

    def write(self, path, streams):
        is_kernel, digits = self.style == "kernel", len(str(self.hz)) - 1
        head = f"# tracer: nop{self.ending}#" if is_kernel else f"cpus={len(streams)}"
        records = list(merge(*streams, key=lambda record: record.stamp))
        lines = [
            f"{'app':>16}-{100 + r.cpu:<7} [{r.cpu:03}] {'..... ' * is_kernel}"
            f"{r.stamp // self.hz:5}.{r.stamp % self.hz:0{digits}}: {r.kind}: "
            f"ident={r.ident} key={r.key} seal={seal(r.ident)}{self.ending}".encode()
            for r in records
        ]
        path = path.with_suffix(".txt")
        file = File.of_lines(path, (head + self.ending).encode(), records, lines)
        return Written(path, [file], 0, stamps_of(streams))
