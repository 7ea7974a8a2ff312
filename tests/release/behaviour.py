"""What the commands make of real traces, as numbers and digests that reveal no content."""

import csv
import hashlib
import json
from functools import partial

import pyarrow.parquet as pq

import unwarp
from release.running import run
from support.needs import FPGA_JOB, ROOT, SHARED_TRACES, shared

_OWN = ("examples/faults/*", "examples/*/trace", "examples/ktrace.out", "tests/release/merged-*")
_SHARED = ("cases/*/*", "ctf/*", "ctf-small/*", "lttng/*", "ftrace/*", "ktrace/*.ktrace")
_PARQUET_BYTES = 10**6  # the rows of larger traces take too long to digest
_SAMPLES = "app:clock_sample(ticks,before_ns,after_ns)"
_QUEUE = "queue_push < queue_pop by item"
_JOB = "app:submit < dma_start < dma_done < app:complete by id"


def _path(trace):
    return ROOT / trace if trace.startswith(("examples/", "tests/")) else shared(trace)


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def _dumped(path, style="jsonl"):
    return _digest(run("dump", path, "--format", style)[1])


def _json(*arguments):
    status, output = run(*arguments, "--json")
    return json.loads(output) | {"exit": status}


def _keys(value, prefix=""):
    """Return the dotted path of every key in a JSON document."""
    if isinstance(value, list):
        return set().union(*(_keys(item, prefix) for item in value))
    if isinstance(value, dict):
        below = (_keys(item, f"{prefix}{key}.") for key, item in value.items())
        return {prefix + key for key in value}.union(*below)
    return set()


def _shape(document):
    return {"offers": sorted(_keys(document) - {"exit"})}


def _pick(document, *keys):
    return {key: document[key] for key in keys}


def _findings(report, keys=("code", "verdict", "count", "worst_ns")):
    return sorted(([finding[key] for key in keys] for finding in report["findings"]), key=str)


def _check(path, _):
    report = _json("check", path)
    counts = ("events", "first_ns", "last_ns", "discarded_events", "discarded_packets")
    return _pick(report, "exit", *counts) | {"findings": _findings(report)}


def _dump(path, _):
    return {style: _dumped(path, style) for style in ("text", "jsonl", "csv")}


def _kdump(path, _):
    styles = {"plain": [], "-T -H": ["-T", "-H"], "-R": ["-R"], "-E": ["-E"]}
    return {name: _digest(run("kdump", path, *flags)[1]) for name, flags in styles.items()}


def _fix(path, folder, flags=()):
    report = _json("fix", path, "-o", folder / "out", *flags)
    edits = sorted(map(list, report["edits"].items()))
    return _pick(report, "exit", "guesses") | {"edits": edits, "dump": _dumped(folder / "out")}


def _ctf(path, folder):
    run("export", path, "-o", folder / "out", "--to", "ctf")
    return _dumped(folder / "out")


def _perfetto(path, folder):
    run("export", path, "-o", folder / "out", "--to", "perfetto")
    return _digest((folder / "out").read_bytes())


def _column(field):
    kind = str(field.type).replace("<element:", "<item:")  # writers name a list's items either way
    return field.name, kind, (field.metadata or {}).get(b"labels")


def _parquet(path, folder):
    """Digest each table's columns and rows, however its files are cut and encoded."""
    run("export", path, "-o", folder / "out", "--to", "parquet")
    schemas, rows = {}, {}
    for file in sorted((folder / "out").rglob("*.parquet")):
        table = pq.ParquetFile(file).read(use_threads=False)
        name = file.relative_to(folder / "out").parts[0], table.schema.metadata[b"event"]
        schemas[name] = [_column(field) for field in table.schema]
        columns = (column.to_pylist() for column in table.columns)
        rows.setdefault(name, []).extend(zip(*columns, strict=True))
    return {"schema": _digest(ascii(schemas).encode()), "rows": _digest(ascii(rows).encode())}


def _probes(times_ns, within_ns):
    """Return five of the times, from the first to the last."""
    probes = [times_ns[(len(times_ns) - 1) * quarter // 4] for quarter in range(5)]
    return {"count": len(times_ns), "probes_ns": probes, "within_ns": within_ns}


def _merge(folder, arguments, moved, rule, within_ns, counts):
    output = folder / "out"
    report, order = _json("merge", *arguments, "-o", output), _json("order", output, rule)
    tables = unwarp.open(output / moved).tables(fields=[]).values()
    times_ns = sorted(time for table in tables for time in table["time_ns"].to_pylist())
    return _pick(report, "exit", "events") | {
        "findings": _findings(report, ("code", "verdict", "count")),
        "times": _probes(times_ns, within_ns),
        "keys": _shape(report),
        "order": _pick(order, "exit", *counts) | {"keys": _shape(order)},
    }


def _merge_device(file, flags, folder):
    device = ["--device", FPGA_JOB / file, "--hz", "125e6", "--samples", _SAMPLES, *flags]
    arguments = [FPGA_JOB / "trace", *device, "--rule", _JOB, "--no-daemon"]
    return _merge(folder, arguments, "fpga", _JOB, 25, ("pairs", "certain", "reversed", "unknown"))


def _merge_hosts(first, second, folder):
    # How many pairs are certain depends on the widths of the bounds, which are not pinned.
    arguments = [shared(f"ctf/{first}"), shared(f"ctf/{second}"), "--match", "tcp"]
    return _merge(folder, arguments, second, "tcp", 10_000, ("pairs", "reversed"))


def _sync(folder, evidence, hz, within_ns, *events):
    summary = _json("sync", evidence, "--hz", hz, "-o", folder / "map.json")
    placed = csv.DictReader(
        run("sync", folder / "map.json", "--apply", *events)[1].decode().split()
    )
    return _pick(summary, "exit", "rows", "rejected_rows") | {
        "cuts": [cut["kind"] for cut in summary["cuts"]],
        "findings": _findings(summary, ("code", "verdict", "count")),
        "times": _probes([int(row["time_ns"]) for row in placed], within_ns),
        "keys": _shape(summary),
    }


def _sync_device(folder):
    samples = unwarp.open(FPGA_JOB / "trace").select("app:clock_sample")
    rows = [f"{event['ticks']},{event['before_ns']},{event['after_ns']}\n" for event in samples]
    (folder / "samples.csv").write_text("".join(["ticks,before_ns,after_ns\n", *rows]))
    return _sync(folder, folder / "samples.csv", "125e6", 25, FPGA_JOB / "fpga.csv")


def _sync_hosts(name, column, folder):
    evidence = shared(f"two-clocks/{name}.csv")
    return _sync(folder, evidence, "1e9", 10_000, evidence, "--time-column", column)


def _check_keys(_):
    cases = [case for case in shared("cases").iterdir() if case.is_dir()]
    skewed = _json("check", _path("examples/faults/cpu-clock-skew"), "--rule", _QUEUE)
    return _shape([skewed, *(_json("check", case) for case in cases)])


def _fix_with(trace, flags, folder):
    return _fix(_path(trace), folder, flags)


def _fix_keys(folder):
    return _shape(_json("fix", _path("examples/faults/irq-race-false-wrap"), "-o", folder / "out"))


_LAYOUT = ["--layout", "<ticks:u64,id:u32,kind:u16,bytes:u16", "--name-column", "kind"]
_JOBS = {
    "keys check": _check_keys,
    "keys fix": _fix_keys,
    "fix --match": partial(_fix_with, "examples/faults/cpu-clock-skew", ["--match", _QUEUE]),
    "fix --counter": partial(
        _fix_with, "examples/faults/scaled-counter-wrap", ["--counter", "32@48e6"]
    ),
    "merge fpga.csv": partial(_merge_device, "fpga.csv", []),
    "merge fpga.bin": partial(
        _merge_device, "fpga.bin", [*_LAYOUT, "--names", "1=dma_start,2=dma_done"]
    ),
    "merge tc-sync-src": partial(_merge_hosts, "tc-sync-src", "tc-sync-dest"),
    "merge tc-sync-dest": partial(_merge_hosts, "tc-sync-dest", "tc-sync-src"),
    "sync fpga-job": _sync_device,
    "sync scp-two-vms": partial(_sync_hosts, "scp-two-vms", "receive"),
    "sync lsl-eeg": partial(_sync_hosts, "lsl-reset-eeg-offsets", "device_ns"),
    "sync lsl-markers": partial(_sync_hosts, "lsl-reset-markers-offsets", "device_ns"),
}

_ASKED = {
    "check": _check,
    "dump": _dump,
    "kdump": _kdump,
    "fix": _fix,
    "ctf": _ctf,
    "perfetto": _perfetto,
    "parquet": _parquet,
}


def observe(name, folder):
    """Return what today's code gives for an entry."""
    if name in _JOBS:
        return _JOBS[name](folder)
    kind, trace = name.split(" ", 1)
    return _ASKED[kind](_path(trace), folder)


def names():
    """Yield the name of every entry that could be recorded."""
    yield from _JOBS
    for root, patterns in ((ROOT, _OWN), (SHARED_TRACES, _SHARED)):
        for path in sorted(path for pattern in patterns for path in root.glob(pattern)):
            if path.name.endswith((".json", ".md", ".expected.txt")):
                continue
            size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
            applies = {"kdump": "ktrace" in path.name, "parquet": size <= _PARQUET_BYTES}
            trace = path.relative_to(root)
            yield from (f"{kind} {trace}" for kind in _ASKED if applies.get(kind, True))
