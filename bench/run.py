"""Time unwarp beside its peers, and print Markdown tables. docs/speed.md has the method.

Every figure is of a whole process. Ours and its peer's take turns, and the best run counts.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
REAL_TRACES = HERE.parents[1] / "shared" / "traces" / "ctf"
REAL_NAMES = {
    "tc-bug446190": "kernel",
    "tc-ros2": "ROS 2",
    "tc-many-threads": "kernel",
    "tc-memory": "malloc",
}
#: A generated trace of 20 MB stands beside them, since no real one at hand is so large.
MIDDLE_EVENTS = 645_000
#: The other formats' own benchmarks, at sizes that take a minute or so.
FORMATS = (
    "ftrace.py --events 1000000 --runs 2",
    "captures.py",
    "tables.py",
    "logs.py --lines 500000",
    "spans.py --speed 200000",
    "profiles.py --ranks 8 --bytes 20e6",
    "bags.py",
)
PARTS = ("speed", "real", "scale", "formats")
UNWARP, READERS = (sys.executable, "-m", "unwarp"), HERE / "readers.py"
SYSTEM_PYTHON = "/usr/bin/python3"
#: The Python peers are too slow for a whole trace. They get this many events, and are scaled.
SAMPLE_EVENTS = 200_000
#: One run of a peer that takes longer than this is enough.
LONG_SECONDS = 4
PACKET_BYTES, PREAMBLE_BYTES = 1 << 20, 84  # as make_trace.py writes them


@dataclass(frozen=True)
class Row:
    title: str
    ours: str  # {t} is the trace, {o} an output, {end} a time near the trace's end
    peer: str


ROWS = {
    "check": Row("`check`", "check {t}", "{t} -o dummy"),
    "dump": Row("`dump` as text", "dump {t}", "{t}"),
    "seek": Row("`dump --begin` near the end", "dump {t} --begin {end}", "{t} --begin {end}"),
    "tables": Row("`.tables()`", "tables {t}", "bt2"),
    "parquet": Row("`export --to parquet`", "export {t} -o {o} --to parquet", "bt2"),
    "iterate": Row("`for event in timeline`, all fields", "iterate {t}", "bt2"),
    "perfetto": Row("`export --to perfetto`", "export {t} -o {o} --to perfetto", "messages"),
    "fix": Row("`fix`, healthy", "fix {t} -o {o}", "{t} -o ctf -w {o}"),
    "repair": Row("`fix`, a fault in every stream", "fix {faulty} -o {o}", "{t} -o ctf -w {o}"),
}
#: Of the rows that scale, `tables` is absent because it holds every event.
STREAMED = ("check", "dump", "parquet", "perfetto", "fix")


@dataclass(frozen=True)
class Trace:
    path: Path
    events: int
    last_ns: int


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def note(text):
    print(text, file=sys.stderr, flush=True)


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=False).stdout


class Bench:
    def __init__(self, folder, rounds):
        self.folder, self.rounds, self.out = folder, rounds, folder / "out"
        self.generated, self.faulty = cache(self._generate), cache(self._spoil)

    def _generate(self, events, streams=4):
        note(f"generating {events:,} events in {streams} streams")
        path, options = (
            self.folder / f"{events}-{streams}",
            (f"--events={events}", f"--streams={streams}"),
        )
        figures = json.loads(output_of(sys.executable, HERE / "make_trace.py", path, *options))
        return Trace(path, events, figures["last_ns"])

    def _spoil(self, trace):
        """Copy a trace, and in each stream stamp one event 30 us too early."""
        path = shutil.copytree(trace.path, trace.path.with_name(f"{trace.path.name}-faulty"))
        for stream in path.glob("channel*"):
            with stream.open("r+b") as file:
                packet = file.seek(stream.stat().st_size // PACKET_BYTES // 2 * PACKET_BYTES)
                data = file.read(PACKET_BYTES)
                # An extended header of class 40: its time has the packet's top bytes.
                begin = data[32:40]
                at = data.index(b"\x1f\x28\0\0\0", PREAMBLE_BYTES + 1000)
                while data[at + 10 : at + 13] != begin[5:]:
                    at = data.index(b"\x1f\x28\0\0\0", at + 1)
                time_ticks = int.from_bytes(data[at + 5 : at + 13], "little") - 30_000
                file.seek(packet + at + 5)
                file.write(time_ticks.to_bytes(8, "little"))
        if json.loads(output_of(*UNWARP, "check", "--json", path))["findings"] == []:
            sys.exit("the fault that was put in is not found")
        return path

    def run(self, *command):
        """Run a command that must succeed. This process stays small: a child inherits its peak."""
        with tempfile.TemporaryFile() as errors:
            begin = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - begin, status
            errors.seek(0)
            if status:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:].decode()}")
        shutil.rmtree(self.out) if self.out.is_dir() else self.out.unlink(missing_ok=True)
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def words(self, template, trace):
        seconds, fraction = divmod(trace.last_ns - 200_000, 10**9)
        values = {"t": trace.path, "o": self.out, "end": f"{seconds}.{fraction:09d}"}
        values["faulty"] = "{faulty}" in template and self.faulty(trace)
        return [word.format(**values) for word in template.split()]

    def ours(self, row, trace):
        words = self.words(row.ours, trace)
        return self.run(
            *((sys.executable, READERS) if words[0] in ("tables", "iterate") else UNWARP), *words
        )

    def peer_seconds(self, row, trace, whole):
        """Unless `whole`, a Python peer runs on a sample and on almost nothing, and is scaled."""
        if row.peer not in ("bt2", "messages"):
            return self.run("babeltrace2", *self.words(row.peer, trace)).seconds

        def seconds(own):
            if row.peer == "bt2":
                return self.run(SYSTEM_PYTHON, READERS, "bt2", own.path).seconds
            return self.run(sys.executable, READERS, "messages", str(own.events)).seconds

        if whole or trace.events <= SAMPLE_EVENTS:
            return seconds(trace)
        start_up, sample = (seconds(self.generated(events)) for events in (4, SAMPLE_EVENTS))
        return start_up + (sample - start_up) * trace.events / SAMPLE_EVENTS

    def compare(self, rows, trace, whole=False):
        """Return our best run and the peer's best time for each row. Rows may share a peer."""
        ours, peers = {row: [] for row in rows}, {row.peer: [] for row in rows}
        for number in range(self.rounds):
            note(f"{trace.path.name}: round {number + 1} of {self.rounds}")
            for row in rows:
                ours[row].append(self.ours(row, trace))
                earlier = peers[row.peer]
                long = (whole or row.peer not in ("bt2", "messages")) and sum(
                    earlier
                ) > LONG_SECONDS
                if len(earlier) <= number and not (long and (whole or len(earlier) >= 2)):
                    earlier.append(self.peer_seconds(row, trace, whole))
        return [(row, min(ours[row]), min(peers[row.peer])) for row in rows]


def peer_title(row):
    titles = {"bt2": "bt2, all fields (scaled)", "messages": "Perfetto's message classes (scaled)"}
    flags = [word for word in row.peer.split() if word != "-w" and "{" not in word]
    return titles.get(row.peer) or f"`{' '.join(['babeltrace2', *flags])}`"


def table(head, lines):
    for cells in (head, ["---"] * len(head), *lines):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def speed(bench, rows, events):
    head = [f"On {events:,} events", "Time, s", "CPU, s", "Peer", "Its time, s", "Ratio"]
    lines = [
        [
            *(row.title, f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", peer_title(row)),
            *(f"{peer:.1f}", f"**{peer / run.seconds:.1f}x**"),
        ]
        for row, run, peer in bench.compare(rows, bench.generated(events))
    ]
    table(head, lines)


def real(bench, rows):
    rows, traces = [row for row in rows if "faulty" not in row.ours], []
    if not REAL_TRACES.is_dir():
        note(f"no real traces: {REAL_TRACES} is absent")
        return
    for name, kind in REAL_NAMES.items():
        report = json.loads(output_of(*UNWARP, "check", "--json", REAL_TRACES / name))
        traces.append((kind, Trace(REAL_TRACES / name, report["events"], report["last_ns"])))
    head, columns = ["Our time in s (ratio)"], []
    for kind, trace in [*traces, ("generated", bench.generated(MIDDLE_EVENTS))]:
        size = sum(file.stat().st_size for file in trace.path.rglob("*") if file.is_file())
        head.append(f"{size / 1e6:.0f} MB, {kind}")
        results = bench.compare(rows, trace, whole=kind != "generated")
        columns.append(
            [f"{run.seconds:.2f} ({peer / run.seconds:.1f}x)" for _, run, peer in results]
        )
    table(head, [[row.title, *cells] for row, *cells in zip(rows, *columns, strict=True)])
    floor = "env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", "import click, numpy"
    seconds = min(bench.run(*floor) for _ in range(3 * bench.rounds)).seconds
    print(f"Python takes {seconds:.3f} s to import click and NumPy, and do nothing.\n", flush=True)


def formats():
    for line in FORMATS:
        script, *flags = line.split()
        print(f"$ python bench/{line}", flush=True)
        subprocess.run([sys.executable, HERE / script, *flags], check=False)
        print(flush=True)


def scale(bench, rows, sizes, streams):
    """Time per event against the base case, and peak memory."""
    small, base, large = sizes
    cases = [bench.generated(small), bench.generated(base), bench.generated(large)]
    cases.append(bench.generated(base, streams))
    lines = []
    for row in rows:
        note(f"scale: {row.title}")
        runs = [[] for _ in cases]
        for number in range(min(bench.rounds, 2)):
            for trace, own in zip(cases, runs, strict=True):
                own += [bench.ours(row, trace)] if trace.events < large or not number else []
        ns = [min(own).seconds * 1e9 / trace.events for trace, own in zip(cases, runs, strict=True)]
        times = [f"{ns[1]:.0f}", *(f"{each:.0f} ({each / ns[1]:.2f}x)" for each in ns[2:])]
        lines.append([row.title, *times, *(f"{max(r.peak_mib for r in own):.0f}" for own in runs)])
    names = [*(f"{size / 1e6:g} M" for size in sizes), f"{streams} streams"]
    table(
        ["Scale", f"ns an event: {names[1]}", *names[2:], f"Peak MiB: {names[0]}", *names[1:]],
        lines,
    )


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.split(": ")[1] for line in lines if "model name" in line), platform.machine()
    )
    peer = output_of("babeltrace2", "--version").decode().split('"')[0].strip()
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model}; Python {platform.python_version()}; {peer}."


def main():
    def count(text):
        return int(float(text))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="which tables")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--events", type=count, default="10e6", help="in the base case")
    parser.add_argument("--small", type=count, default="1e6", help="events in the smallest case")
    parser.add_argument("--large", type=count, default="100e6", help="events in the largest case")
    parser.add_argument("--streams", type=int, default=256, help="in the widest case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="a folder with 100 bytes free for each event")
    options = parser.parse_args()
    if not shutil.which("babeltrace2"):
        parser.error("the peers are missing: apt-get install babeltrace2 python3-bt2")
    rows = [ROWS[name] for name in options.rows]
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory(prefix="unwarp-bench-", dir=options.scratch) as folder:
        bench = Bench(Path(folder), options.rounds)
        if "speed" in options.parts:
            speed(bench, rows, options.events)
        if "real" in options.parts:
            real(bench, rows)
        if "scale" in options.parts:
            streamed = [ROWS[name] for name in options.rows if name in STREAMED]
            scale(bench, streamed, (options.small, options.events, options.large), options.streams)
    if "formats" in options.parts:
        formats()


if __name__ == "__main__":
    main()
