"""Read ftrace files in the test's own process, and with trace-cmd as the referee."""

import re
import subprocess
from dataclasses import dataclass

from make_trace_dat import Instance, Machine, TraceDat, event_format
from support.needs import program
from unwarp.checks.clocks import disagreements
from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import context_fields, payload_fields
from unwarp.finding import Findings
from unwarp.formats.find import open_traces
from unwarp.model import Request

_REPORT_LINE = re.compile(
    r"^(.*?)-(\d+) +\[(\d+)\]\S* +(?:\S+ +)??(\d+)(?:\.(\d{9}))?: (\w+): *", re.M
)

KERNEL_TEXT = """\
# tracer: nop
#
# entries-in-buffer/entries-written: 7/7   #P:2
#
#           TASK-PID     CPU#  |||||  TIMESTAMP  FUNCTION
          <idle>-0       [000] d..2.    10.000001: sched_switch: prev_comm=swapper/0 prev_pid=0 \
prev_prio=120 prev_state=R ==> next_comm=Web Content next_pid=7 next_prio=-1
     Web Content-7       [000] .....    10.000002: tracing_mark_write: B|7|draw a=1
            bash-9       [001] d.h1.    10.000003: sched_wakeup: comm=sh pid=8 prio=1 target_cpu=001
            bash-9       [001] d.h1.    10.000004: <stack trace>
 => try_to_wake_up
 => do_idle
     Web Content-7       [000] .....    10.000005: do_sys_open <-do_syscall_64
            bash-9       [001] .....    10.000006: sys_read -> 0x10
            bash-9       [001] ..s..    10.000007: softirq_entry: vec=1 [action=TIMER]
"""


@dataclass
class Event:
    stream: str
    time_ns: int
    name: str
    offset: int
    context: dict
    fields: dict


def _rows(batch, class_id, rows, fields):
    decoded = {k: c.to_list() for k, c in columns(batch, class_id, rows, fields).items()}
    return [{name: values[i] for name, values in decoded.items()} for i in range(len(rows))]


def read(path, **request):
    """Return a file's events, stream after stream, and all of its reader's findings."""
    (trace,) = open_traces([path])
    events, findings = [], Findings(trace.findings)
    for stream in trace.streams:
        for batch in stream.batches(Request(**request)):
            findings.extend(batch.findings)
            found = {}
            for class_id, rows in by_class(batch):
                kind = batch.catalog[class_id]
                scopes = (context_fields(kind), payload_fields(kind))
                values = [_rows(batch, class_id, rows, fields) for fields in scopes]
                for row, *parts in zip(rows.tolist(), *values, strict=True):
                    time_ns, offset = batch.events[["time_ns", "offset"]][row].tolist()
                    found[row] = Event(stream.name, time_ns, kind.name, offset, *parts)
            events += [found[row] for row in range(len(batch))]
    findings.extend([*trace.inspect(), *(each.finding for each in disagreements([trace]))])
    return events, findings.worst_first()


def times(events):
    return [event.time_ns for event in events]


def verdicts(findings):
    return [(finding.code, str(finding.verdict)) for finding in findings]


def trace_cmd(*arguments):
    """Return what trace-cmd prints. A report is repeated until three runs agree.

    Given a version 6 file's empty clock option, 3.1.6 parses memory that it never set. About
    one run in 150 then takes the clock for a counter, and prints the times in another form.
    """
    outputs = [_run_trace_cmd(arguments)]
    while arguments[0] == "report" and outputs.count(outputs[-1]) < 3:
        assert len(outputs) < 9, "trace-cmd does not repeat itself"
        outputs.append(_run_trace_cmd(arguments))
    return outputs[-1]


def _run_trace_cmd(arguments):
    command = [program("trace-cmd"), *map(str, arguments)]
    for _ in range(3):  # now and then it dies on a file that it reads at the next try
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=60, check=False
        )
        if done.returncode == 0:
            return done.stdout
    raise AssertionError(done.stderr)


def reported(path, *flags):
    """Return (cpu, time, name, pid, comm, text) for each event of trace-cmd's, CPU after CPU."""
    parts = _REPORT_LINE.split(trace_cmd("report", "-t", *flags, path))[1:]
    rows = [
        (int(cpu), int(whole + (fraction or "")), name, int(pid), comm.strip(), text.rstrip("\n"))
        for comm, pid, cpu, whole, fraction, name, text in zip(*[iter(parts)] * 7, strict=True)
    ]
    return sorted(rows, key=lambda row: row[0])


def dat_of(*cpus, machine=None, clock="mono", **options):
    """Return a file in which each CPU has a context switch at each of its times."""
    machine = machine or Machine()
    pages = [
        machine.pages((ticks, machine.switch(pid, 0, pid)) for ticks in cpu)
        for pid, cpu in enumerate(cpus, 1)
    ]
    return TraceDat([Instance(pages, clock=clock)], machine, **options)


def every_kind_of_field(machine, **options):
    """Return a file with one event `sample` and the tracer's print, bprint and kernel_stack."""
    word, pack = machine.word_size, machine.pack
    sample = [
        ("s8 small", 8, 1, 1),
        ("unsigned short wide", 10, 2, 0),
        ("char label[6]", 12, 6, 0),
        ("u16 triple[3]", 18, 6, 0),
        ("s64 large", 24, 8, 1),
        ("__data_loc char[] path", 32, 4, 0),
        ("__rel_loc char[] note", 36, 4, 0),
        ("__data_loc u32[] loads", 40, 4, 0),
    ]
    fixed = pack("bxH6s3Hq", -5, 65000, b"abcdef", 1, 2, 3, -(2**40))
    pointers = pack("III", 7 << 16 | 44, 3 << 16 | 11, 8 << 16 | 56)
    variable = b"/bin/a\0hi\0\0\0" + pack("II", 70000, 9)
    ip = ("unsigned long ip", 8, word, 0)
    bprint = [ip, ("const char * fmt", 8 + word, word, 0), ("u32 buf", 8 + 2 * word, 0, 0)]
    stack = [("int size", 8, 4, 1), ("unsigned long caller[8]", 16, 8 * word, 0)]
    arguments = pack("i", -3) + b"text\0\0\0\0" + pack("LQIL", 255, 2**40, 7, 0x1010)
    bodies = [
        machine.body(40, 1, fixed + pointers + variable),
        machine.body(5, 2, pack("L", 0x1004) + b"marker " * 30 + b"\n\0"),
        machine.body(6, 3, pack("LL", 0x2008, 0x9000) + arguments),
        machine.body(4, 4, pack("i4x3L", 2, 0x1004, 0x2008, 0xDEAD)),
    ]
    return TraceDat(
        [Instance([machine.pages(enumerate(bodies, 1000))])],
        machine,
        formats=[event_format("sample", 40, sample)],
        ftrace_formats=[
            event_format("print", 5, [ip, ("char buf[]", 8 + word, 0, 0)], '"%s", REC->buf'),
            event_format("bprint", 6, bprint, '"%ps: %s", (void *)REC->ip, REC->fmt'),
            event_format("kernel_stack", 4, stack),
        ],
        symbols="00001000 T first\n00002000 t second\t[module]\n00003000 T end\n",
        constants='0x9000 : "%d %s %04lx %llu 100%% [%3u] %ps\\n"\n',
        **options,
    )
