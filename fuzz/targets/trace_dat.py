"""The trace.dat reader: its metadata, its compression, its pages and its fields."""

from harness import read_fully

from make_trace_dat import CPUSTAT, DATE, TIME_SHIFT, TSC2NSEC, Instance, Machine, TraceDat
from support.ftrace import every_kind_of_field
from unwarp.formats.ftrace.dat import open_trace

WORDS = [b"__data_loc ", b"__rel_loc ", b"size:0;", b"[]", b"%*s", b"%pI4", b"%hhd", b"%.*c"]


def seeds():
    for machine in (Machine("<", 8, 1024), Machine(">", 4, 1024)):
        yield bytes(every_kind_of_field(machine))
        yield bytes(every_kind_of_field(machine, version=7))
    machine = Machine(page_size=512)
    cycle = [machine.switch(1, 1, 0), machine.switch(0, 0, 1), machine.wake(0, 1, 0)]
    cpus = [machine.pages((n**7 + cpu, cycle[n % 3]) for n in range(12)) for cpu in range(2)]
    options = [
        (DATE, b"0x1000\0"),
        (CPUSTAT, b"CPU: 0\noverrun: 5\n\0"),
        (TSC2NSEC, machine.pack("IIQ", 3, 1, 0)),
        (TIME_SHIFT, machine.pack("QIII8q", 1, 1, 1, 2, 10, 900, 5, 7, 1, 1, 0, 0)),
    ]
    instances = [Instance(cpus), Instance([cpus[0], b""], "other", "counter")]
    for version, compression in ((6, "none"), (7, "none"), (7, "zstd"), (7, "zlib")):
        data = bytes(TraceDat(instances, machine, version, compression, options=options, comms=""))
        yield from (data, data[:-200])
    yield bytes(TraceDat(instances[:1], machine, 7, "zlib", latency_text="a-1 0d... 1us : f <-g\n"))


def run(data, folder):
    (folder / "trace.dat").write_bytes(data)
    read_fully(open_trace(folder / "trace.dat"))
