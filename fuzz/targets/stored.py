"""What users type or keep: job files, clock maps, stored bounds, rules, times and rates.

The first byte chooses which.
"""

import shutil

from harness import read_fully

import unwarp
from support.needs import ROOT
from unwarp.checks.counters import Counter
from unwarp.clock import stored
from unwarp.formats.find import open_traces
from unwarp.merging.job_file import load_job
from unwarp.rules import Rule
from unwarp.tables.device import parse_names
from unwarp.time import parse_duration, parse_frequency, parse_instant

MERGED = ROOT / "tests" / "merging" / "bounds-version-1"
BOUNDS = "unwarp/b.pcap.0.bounds"
WORDS = (b"null", b"1e999", b"-1", b"9" * 30, b"[]", b"{}", b'"none"', b"nan", b"true", b" by ")
TEXTS = {
    Rule.parse: "a/x* < b by id=tag, n",
    parse_duration: "1.5 ms",
    parse_frequency: "19.2MHz",
    lambda text: parse_instant(text, 10**18): "2026-01-02T03:04:05.6Z",
    Counter.parse: "32@48e6",
    parse_names: "1=a,0x2=b",
}


def _job(path):
    load_job(path, unwarp.Limits())


def _map(path):
    clock_map = stored.load(path)
    clock_map.apply([0, 1, 10**9])
    clock_map.overview(10)


def _bounds(path):
    copy = shutil.copytree(MERGED, path.with_name("merged"), dirs_exist_ok=True)
    shutil.copyfile(path, copy / BOUNDS)
    read_fully(*open_traces([copy]))


FILES = {
    _job: ROOT / "tests" / "merging" / "job-version-1.toml",
    _map: ROOT / "tests" / "clock" / "map-version-1.json",
    _bounds: MERGED / BOUNDS,
}
READERS = [*FILES, *TEXTS]


def seeds():
    for number, reader in enumerate(READERS):
        yield bytes([number]) + (
            FILES[reader].read_bytes() if reader in FILES else TEXTS[reader].encode()
        )


def run(data, folder):
    reader = READERS[data[0] % len(READERS)] if data else _job
    if reader in FILES:
        (folder / "file").write_bytes(data[1:])
    reader(folder / "file" if reader in FILES else data[1:].decode(errors="replace"))
