"""What every format in the registry must do. A new format adds a module to `samples/`."""

import gzip
import importlib
import pickle
import pkgutil
import tomllib
from collections import Counter
from types import SimpleNamespace

import pytest

import unwarp
from formats.samples import ctf
from support.ctf import Trace, packet
from support.ktrace import T0
from support.needs import ROOT
from support.report import data_of, fields_of
from unwarp.finding import Diagnosis
from unwarp.formats import REGISTRY
from unwarp.formats.base import HEAD_BYTES, Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import claimant, open_traces
from unwarp.model import Request
from unwarp.retiming.shifts import Offset

TIMES = [T0 + 1000 * (1000 * n + n * n % 89) for n in range(400)]
D_NS = 86_400_123_456_000

_ALL = {
    name: SimpleNamespace(format=entry.name, **each._asdict())
    for entry in REGISTRY
    for name, each in importlib.import_module(f"formats.samples.{entry.name}").SAMPLES.items()
}
_FOLDERS = {entry.name for entry in REGISTRY if entry.marker}
_SINGLE_FILES = {name: each for name, each in _ALL.items() if each.format not in _FOLDERS}


@pytest.fixture(params=_ALL)
def sample(request):
    return _ALL[request.param]


@pytest.fixture
def path(sample, tmp_path):
    sample.build(tmp_path / "in", TIMES)
    return tmp_path / "in"


def rewritten(path, by_ns, name):
    (trace,) = open_traces([path])
    target = path.with_name(name)
    retimed = trace.retimed(Offset(by_ns) if by_ns else None)
    write_copy(Rewrite(retimed, lambda file: target / file.relative_to(path)))
    return target


def contents(path):
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file.read_bytes() for file in files if file.is_file()]


def events(path):
    return [(event.time_ns, event.name, event.fields) for event in unwarp.open(path)]


def test_every_format_has_samples_and_is_shut_off_by_the_import_rules():
    names = {entry.name for entry in REGISTRY}
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    protected = {name for c in contracts["contracts"] for name in c.get("protected_modules", ())}
    folders = {each.name for each in pkgutil.iter_modules(unwarp.formats.__path__) if each.ispkg}

    assert {each.format for each in _ALL.values()} == names == folders
    assert protected == {f"unwarp.formats.{name}" for name in names}


def test_no_two_diagnoses_share_an_id():
    names = (each.name for each in pkgutil.walk_packages(unwarp.__path__, "unwarp."))
    modules = [
        importlib.import_module(name) for name in names if not name.endswith(("__", "libunwarp"))
    ]
    found = {
        each for module in modules for each in vars(module).values() if isinstance(each, Diagnosis)
    }

    assert len(found) > 80
    assert [name for name, n in Counter(each.id for each in found).items() if n > 1] == []


def test_a_healthy_file_is_clean_and_has_its_times(path):
    assert unwarp.check(path).findings == []
    assert [event[0] for event in events(path)] == TIMES


def test_no_other_format_claims_it_as_firmly(sample, path):
    heads = [data[:HEAD_BYTES] for data in contents(path)]
    others = [entry.format for entry in REGISTRY if entry.name != sample.format]

    assert claimant(path).name == sample.format
    firmest = max(other.claim(head) for other in others for head in heads)
    assert firmest == 0 or firmest < claimant(path).format.claim(heads[0])
    assert not any(other.claims_folder(path) for other in others)


def test_its_streams_can_be_sent_to_another_process(path):
    (trace,) = open_traces([path])

    def times(streams):
        return [t for s in streams for b in s.batches(Request()) for t in b.events["time_ns"]]

    sent = pickle.loads(pickle.dumps(list(trace.retimed(Offset(D_NS)).streams)))
    assert times(sent) == [time + D_NS for time in times(trace.streams)] != []


def test_no_retiming_gives_the_same_bytes(path):
    assert contents(rewritten(path, 0, "out")) == contents(path)


def test_a_shift_and_its_opposite_give_the_same_events(path):
    later = rewritten(path, D_NS, "later")

    assert events(later) == [(time_ns + D_NS, *rest) for time_ns, *rest in events(path)]
    assert events(rewritten(later, -D_NS, "back")) == events(path)


def test_its_own_tool_reads_the_new_times(sample, path):
    later, truth = rewritten(path, D_NS, "later"), [time_ns + D_NS for time_ns in TIMES]

    if sample.tool:
        assert sample.tool(later) == truth
    else:
        sample.build(path.with_name("built"), truth)
        assert contents(later) == contents(path.with_name("built"))


def test_a_cut_file_keeps_its_whole_records_and_gets_a_finding(sample, path):
    whole, file = events(path), path / "s0" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: -sample.cut_bytes])

    repair = unwarp.fix(path, output=path.with_name("out"))

    kept = events(path.with_name("out"))
    assert {(f.code, f.verdict) for f in repair.before.findings} == {("truncated", "fault")}
    assert (kept, repair.findings) == (whole[: len(kept)], [])
    assert len(whole) - max(sample.cut_bytes // 60, 1) <= len(kept) < len(whole)


@pytest.mark.parametrize("sample", _SINGLE_FILES.values(), ids=_SINGLE_FILES)
def test_a_packed_file_reads_the_same_and_stays_packed(path):
    packed = path.with_name("packed")
    packed.write_bytes(gzip.compress(path.read_bytes()))

    later = gzip.decompress(rewritten(packed, D_NS, "out").read_bytes())

    assert (events(packed), [later]) == (events(path), contents(rewritten(path, D_NS, "plain")))


@pytest.mark.parametrize("to", ["same", "ctf"])
def test_merge_places_it_with_bounds_in_either_format(sample, path, tmp_path, to):
    ctf.build(tmp_path / "reference", [time_ns + D_NS for time_ns in TIMES])
    rows = (f"{t},{t + D_NS - 500},{t + D_NS + 500}\n" for t in TIMES[::20])
    (tmp_path / "samples.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))
    host = unwarp.Host(path, samples=tmp_path / "samples.csv")

    result = unwarp.merge(tmp_path / "reference", host, output=tmp_path / "out", to=to)

    written = tmp_path / "out" / "in"
    assert (result.findings, claimant(written).name) == ([], sample.format if to == "same" else to)
    for event, time_ns in zip(unwarp.open(written), TIMES, strict=True):
        assert event.earliest_ns <= time_ns + D_NS <= event.latest_ns
        assert event.earliest_ns < event.latest_ns
        assert abs(event.time_ns - time_ns - D_NS) <= 2000


def test_its_report_has_every_event_as_stamped_and_as_placed(path, tmp_path):
    Trace(tmp_path / "reference").stream(packet([T0 - D_NS]))
    rows = (f"{ns},{ns - D_NS - 500},{ns - D_NS + 500}\n" for ns in TIMES[::21])
    (tmp_path / "samples.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))
    host, report = unwarp.Host(path, samples=tmp_path / "samples.csv"), tmp_path / "report.html"

    unwarp.merge(tmp_path / "reference", host, output=tmp_path / "out", html=report)

    shown = data_of(report)["events"]
    placed = [(e.time_ns, e.earliest_ns, e.latest_ns) for e in unwarp.open(tmp_path / "out")]
    columns = (shown[name].tolist() for name in ("time", "earliest", "latest"))
    assert sorted(zip(*columns, strict=True)) == sorted(placed)
    assert sorted(shown["stamped"]) == [T0 - D_NS, *TIMES]
    assert len(fields_of(report)) == len(placed)
