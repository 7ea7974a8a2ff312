"""Write trace.dat files: small ones of any shape for the tests, and a large one to time.

    python bench/make_trace_dat.py OUT.dat [--events N] [--cpus N] [--version 6|7]
                                           [--compression none|zlib|zstd]

The layout follows trace-cmd.dat.v6(5) and v7(5). Nothing here comes from unwarp's reader, and
the tests have trace-cmd read the same files.
"""

import argparse
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import zstandard

DATE, CPUSTAT, BUFFER, TRACECLOCK, OFFSET, CPUCOUNT, TIME_SHIFT, TSC2NSEC = 1, 2, 3, 4, 7, 8, 12, 14
PADDING, TIME_EXTEND, TIME_STAMP = 29, 30, 31
SWITCH, WAKING, WAKEUP = 300, 301, 302
PAGES_PER_CHUNK = 10

_HEADER_EVENT = (
    "# compressed entry header\n\ttype_len    :    5 bits\n\ttime_delta  :   27 bits\n"
    "\tarray       :   32 bits\n\n\tpadding     : type == 29\n\ttime_extend : type == 30\n"
    "\ttime_stamp : type == 31\n\tdata max type_len  == 28\n"
)
_COMMON = (
    ("unsigned short common_type", 0, 2, 0),
    ("unsigned char common_flags", 2, 1, 0),
    ("unsigned char common_preempt_count", 3, 1, 0),
    ("int common_pid", 4, 4, 1),
)


def _field_lines(fields):
    return "".join(f"\tfield:{d};\toffset:{o};\tsize:{n};\tsigned:{s};\n" for d, o, n, s in fields)


def event_format(name, event_id, fields, print_format='"-"'):
    """Return a format file. Each field is (declaration, offset, size, signed)."""
    lines = f"{_field_lines(_COMMON)}\n{_field_lines(fields)}"
    return f"name: {name}\nID: {event_id}\nformat:\n{lines}\nprint fmt: {print_format}\n"


def _scheduler_formats():
    def task(prefix, at):
        comm = (f"char {prefix}comm[16]", at, 16, 0)
        return [comm, (f"pid_t {prefix}pid", at + 16, 4, 1), (f"int {prefix}prio", at + 20, 4, 1)]

    switch = [*task("prev_", 8), ("s64 prev_state", 32, 8, 1), *task("next_", 40)]
    wake = [*task("", 8), ("int target_cpu", 32, 4, 1)]
    shown = '"comm=%s pid=%d prio=%d target_cpu=%03d", '
    shown += "REC->comm, REC->pid, REC->prio, REC->target_cpu"
    return [
        event_format("sched_switch", SWITCH, switch),
        event_format("sched_waking", WAKING, wake, shown),
        event_format("sched_wakeup", WAKEUP, wake, shown),
    ]


@dataclass
class Machine:
    """The kernel that writes the pages."""

    order: str = "<"
    word_size: int = 8
    page_size: int = 4096

    def pack(self, layout, *values):
        """Like struct.pack, with `L` for the kernel's long."""
        return struct.pack(self.order + layout.replace("L", "IQ"[self.word_size // 8]), *values)

    def header(self, type_len, delta):
        return self.pack(
            "I", delta << 5 | type_len if self.order == "<" else type_len << 27 | delta
        )

    def long_time(self, type_len, ticks):
        """Return a TIME_EXTEND or TIME_STAMP record."""
        return self.header(type_len, ticks % 2**27) + self.pack("I", (ticks >> 27) % 2**32)

    def record(self, delta, body):
        body += bytes(-len(body) % 4)
        extend = b""
        if delta >> 27:
            extend, delta = self.long_time(TIME_EXTEND, delta), 0
        if len(body) > 4 * 28:
            return extend + self.header(0, delta) + self.pack("I", len(body) + 4) + body
        return extend + self.header(len(body) // 4, delta) + body

    def body(self, event_id, pid, payload):
        return self.pack("HBBi", event_id, 1, 2, pid) + payload

    def switch(self, prev_pid, state, next_pid):
        names = (b"task%d" % prev_pid, b"task%d" % next_pid)
        values = (names[0], prev_pid, 120, state, names[1], next_pid, 120)
        return self.body(SWITCH, prev_pid, self.pack("16siiq16sii", *values))

    def wake(self, waker, pid, target_cpu, event_id=WAKING):
        payload = self.pack("16siii", b"task%d" % pid, pid, 120, target_cpu)
        return self.body(event_id, waker, payload)

    def page(self, ticks, records, lost=0):
        """A negative `lost` sets the flag without storing a count."""
        flags = 0 if not lost else -(1 << 31) | (lost > 0) << 30
        commit = (flags | len(records)) % 2 ** (8 * self.word_size)
        page = self.pack("QL", ticks, commit) + records + self.pack("L", max(lost, 0)) * (lost > 0)
        assert len(page) <= self.page_size
        return page.ljust(self.page_size, b"\0")

    def pages(self, events):
        """Return the pages for (ticks, body) pairs."""
        pages, records, start, previous = [], b"", 0, 0
        for ticks, body in events:
            if records and (ticks < previous or len(records) + len(body) + 36 > self.page_size):
                pages.append(self.page(start, records))
                records = b""
            if not records:
                start = previous = ticks
            records += self.record(ticks - previous, body)
            previous = ticks
        return b"".join(pages) + (self.page(start, records) if records else b"")


@dataclass
class Instance:
    """The pages of each CPU of one ring buffer."""

    cpus: list[bytes]
    name: str = ""
    clock: str = "mono"
    page_size: int = 0  # if not the machine's; version 7 only


@dataclass
class TraceDat:
    """A file. `bytes()` gives its contents."""

    instances: list[Instance]
    machine: Machine = field(default_factory=Machine)
    version: int = 6
    compression: str = "none"
    formats: list[str] = field(default_factory=_scheduler_formats)
    ftrace_formats: list[str] = field(default_factory=list)
    options: list[tuple[int, bytes]] = field(default_factory=list)
    comms: str = "".join(f"{pid} task{pid}\n" for pid in range(1, 200))
    symbols: str = ""
    constants: str = ""
    latency_text: str = ""  # in place of the instances' data

    def __bytes__(self):
        machine = self.machine
        out = bytearray(b"\x17\x08\x44tracing%d\0" % self.version)
        out += machine.pack("BBI", machine.order == ">", machine.word_size, machine.page_size)
        (self._write_version6 if self.version == 6 else self._write_version7)(out)
        return bytes(out)

    def write(self, path):
        Path(path).write_bytes(bytes(self))
        return path

    def _block(self, layout, text):
        return self.machine.pack(layout, len(text.encode())) + text.encode()

    def _metadata(self):
        """Return the parts that are sections 16 to 21 in version 7."""
        machine, word = self.machine, self.machine.word_size
        page = [("u64 timestamp", 0, 8, 0), ("local_t commit", 8, word, 1)]
        page += [
            ("int overwrite", 8, 1, 1),
            ("char data", 8 + word, machine.page_size - 8 - word, 0),
        ]

        def system(formats):
            return machine.pack("I", len(formats)) + b"".join(self._block("Q", f) for f in formats)

        return [
            b"header_page\0%bheader_event\0%b"
            % (self._block("Q", _field_lines(page)), self._block("Q", _HEADER_EVENT)),
            system(self.ftrace_formats),
            machine.pack("I", 1) + b"sched\0" + system(self.formats),
            self._block("I", self.symbols),
            self._block("I", self.constants),
            self._block("Q", self.comms),
        ]

    def _option(self, option, data):
        return self.machine.pack("HI", option, len(data)) + data

    def _patch(self, out, at, *values):
        out[at : at + 8 * len(values)] = self.machine.pack("Q" * len(values), *values)

    def _align(self, out):
        out += bytes(-len(out) % self.machine.page_size)
        return len(out)

    def _write_version6(self, out):
        out += b"".join(self._metadata()) + self.machine.pack("I", len(self.instances[0].cpus))
        out += b"options  \0"
        out += b"".join(self._option(*option) for option in [(TRACECLOCK, b""), *self.options])
        pointers = {}
        for instance in self.instances[1:]:
            pointers[instance.name] = len(out) + 6
            out += self._option(BUFFER, bytes(8) + instance.name.encode() + b"\0")
        out += bytes(2)
        if self.latency_text:
            out += b"latency  \0" + self.latency_text.encode()
            return
        for instance in self.instances:
            if instance.name:
                self._patch(out, pointers[instance.name], len(out))
            out += b"flyrecord\0"
            table = len(out)
            out += bytes(16 * len(instance.cpus)) + self._block("Q", f"[{instance.clock}]\n")
            for cpu, pages in enumerate(instance.cpus):
                self._patch(out, table + 16 * cpu, self._align(out), len(pages))
                out += pages

    def _packed(self, data):
        packed = (zlib.compress if self.compression == "zlib" else zstandard.compress)(data)
        return self.machine.pack("II", len(packed), len(data)) + packed

    def _chunked(self, data, page_size):
        if self.compression == "none":
            return data
        size = PAGES_PER_CHUNK * page_size
        chunks = [self._packed(data[at : at + size]) for at in range(0, len(data), size)]
        return self.machine.pack("I", len(chunks)) + b"".join(chunks)

    def _section(self, out, section, data, may_pack=False):
        offset, packed = len(out), may_pack and self.compression != "none"
        data = self._packed(data) if packed and section not in (BUFFER, 22) else data
        out += self.machine.pack("HHIQ", section, packed, 0, len(data)) + data
        return offset

    def _write_version7(self, out):
        pack = self.machine.pack
        out += self.compression.encode() + b"\0\0"
        link = len(out)
        out += bytes(8)
        options = [
            (section, pack("Q", self._section(out, section, data, may_pack=True)))
            for section, data in enumerate(self._metadata(), 16)
        ]
        options += [(CPUCOUNT, pack("I", len(self.instances[0].cpus))), *self.options]
        options += [(TRACECLOCK, f"[{self.instances[0].clock}]\0".encode())]
        link = self._write_options(out, link, options)
        self._write_options(out, link, [self._write_data(out, each) for each in self.instances])
        self._section(out, 15, b"\0", may_pack=True)

    def _write_options(self, out, link, options):
        """Return where the offset of the next section of options goes."""
        data = b"".join(self._option(*option) for option in [*options, (0, bytes(8))])
        self._patch(out, link, self._section(out, 0, data))
        return len(out) - 8

    def _write_data(self, out, instance):
        """Return the option that describes the data."""
        pack, page_size = self.machine.pack, instance.page_size or self.machine.page_size
        names = f"{instance.name}\0{instance.clock}\0".encode()
        if self.latency_text:
            data = self._chunked(self.latency_text.encode(), page_size)
            return 22, pack("Q", self._section(out, 22, data, may_pack=True)) + names
        offset, rows = self._section(out, BUFFER, b"", may_pack=True), []
        for cpu, pages in enumerate(instance.cpus):
            if pages:
                start, data = self._align(out), self._chunked(pages, page_size)
                out += data
                rows.append(pack("IQQ", cpu, start, len(data) - 4 * (self.compression != "none")))
        self._patch(out, offset + 8, len(out) - offset - 16)
        return BUFFER, pack("Q", offset) + names + pack("II", page_size, len(rows)) + b"".join(rows)


def busy_cpu(cpu, cpu_count, event_count):
    """Return the pages of a CPU that wakes its neighbour's task and runs its own, every 30 us."""
    machine, own, other = Machine(), cpu + 1, (cpu + 1) % cpu_count
    cycle = [
        machine.wake(0, other + 1, other),
        machine.switch(0, 0, own),
        machine.switch(own, 1, 0),
    ]
    cycles = (machine.page_size - 16) // sum(4 + len(body) for body in cycle)
    page = machine.page(0, b"".join(machine.record(10_000, body) for body in cycle) * cycles)
    pages = np.tile(np.frombuffer(page, "<u8"), (max(event_count // (3 * cycles), 1), 1))
    pages[:, 0] = 10**12 + cpu + np.arange(len(pages)) * 30_000 * cycles
    return pages.tobytes()


def write_large(path, event_count, cpu_count=8, version=6, compression="none"):
    cpus = [busy_cpu(cpu, cpu_count, event_count // cpu_count) for cpu in range(cpu_count)]
    instances = [Instance(cpus, clock="local")]
    return TraceDat(instances, version=version, compression=compression).write(path)


def main():
    parser = argparse.ArgumentParser(description="Write a large, healthy trace.dat.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--events", type=int, default=4_000_000)
    parser.add_argument("--cpus", type=int, default=8)
    parser.add_argument("--version", type=int, choices=(6, 7), default=6)
    parser.add_argument("--compression", choices=("none", "zlib", "zstd"), default="none")
    given = parser.parse_args()
    if given.version == 6 and given.compression != "none":
        parser.error("only version 7 can be compressed")
    write_large(given.out, given.events, given.cpus, given.version, given.compression)


if __name__ == "__main__":
    main()
