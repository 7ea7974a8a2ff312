"""Each command that a page shows does what its label says, from any folder."""

import numpy as np
import pytest

import unwarp
from support import needs
from support.ctf import Trace, packet
from support.report import offers_of, text_of, typed

MS = 1_000_000
QUEUE = "queue_push < queue_pop by item"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Start in `tmp_path`, and return a function that runs a command in another folder."""
    monkeypatch.chdir(tmp_path)

    def run(words):
        (tmp_path / "elsewhere").mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / "elsewhere")
        done = typed(*words)
        assert not any((tmp_path / "elsewhere").iterdir())
        return done

    return run


def after(words, flag):
    return words[words.index(flag) + 1]


@pytest.mark.parametrize("inside", [False, True])
def test_the_offered_command_repairs_the_trace(tmp_path, monkeypatch, elsewhere, inside):
    trace = Trace(tmp_path / "-it's my $trace")
    trace.stream(packet([1000 * n for n in (*range(50), 51, 52, 50, *range(53, 99))]))
    monkeypatch.chdir(trace.folder if inside else tmp_path)
    unwarp.check("." if inside else trace.folder.name, html=tmp_path / "report.html")

    ((_, words),) = offers_of(tmp_path / "report.html")
    elsewhere(words)

    assert unwarp.check(after(words, "-o")).ok
    assert "mended" in text_of(tmp_path / after(words, "--html"))


@pytest.mark.parametrize(
    ("paths", "rules", "verbs"),
    [
        (["ctf/tc-sync-src", "ctf/tc-sync-dest"], ["tcp"], {"merge"}),
        (["cases/cpu-clock-skew"], [QUEUE], {"fix"}),
        (["cases/cpu-clock-skew"], ["queue_pop < queue_push by item", QUEUE], set()),
        (["cases/offset-resampled"], [], {"fix"}),
        (["ftrace/report-unsorted-1.txt"], [], {"fix"}),
    ],
)
def test_what_is_offered_for_a_fault_removes_it(tmp_path, elsewhere, paths, rules, verbs):
    report = unwarp.check(*map(needs.shared, paths), rules=rules, html="report.html")
    bad = [number for number, each in enumerate(report.findings) if each.verdict.is_bad]

    offers = {tuple(w) for n in bad for _, w in offers_of(tmp_path / "report.html", finding=n)}

    assert bad
    assert {words[0] for words in offers} == verbs
    for words in offers:
        elsewhere(words[: words.index("--html")])
        assert unwarp.check(after(words, "-o"), rules=rules).ok


def test_a_halting_counter_is_offered_limits_that_fit_it(tmp_path, elsewhere):
    host_ns = np.arange(100) * 100 * MS
    ticks = np.cumsum(np.random.default_rng(1).integers(30, 100, 100)) * MS
    rows = "".join(f"{t},{ns},{ns + 500}\n" for t, ns in zip(ticks, host_ns, strict=True))
    (tmp_path / "in.csv").write_text("ticks,before_ns,after_ns\n" + rows)
    (tmp_path / "events.csv").write_text(f"ticks\n{ticks[5]}\n")
    flags = "--hz", "1e9", "--bits", "48", "--apply", "events.csv", "-o", "map.json"
    assert "fault" in typed("sync", "in.csv", *flags, "--html", "report.html").stderr

    summary = elsewhere(offers_of(tmp_path / "report.html")[0][1]).stderr

    assert "48-bit" in summary
    assert "fault" not in summary
    assert unwarp.sync(tmp_path / "map.json").limits != unwarp.Limits(bits=48)
    assert "The evidence fits one clock" in text_of(tmp_path / "report.html")


def test_a_merge_is_offered_again_with_its_rule_as_evidence(tmp_path, elsewhere):
    rule = "app:submit < dma_start < dma_done < app:complete by id"
    device = "--device", needs.FPGA_JOB / "fpga.bin", "--hz", "125e6", "--name-column", "kind"
    device += "--layout", "<ticks:u64,id:u32,kind:u16,_:u16", "--names", "1=dma_start,2=dma_done"
    device += "--samples", "app:clock_sample(ticks)", "--rule", rule
    outputs = "-o", "out", "--html", "report.html"
    assert typed("merge", needs.FPGA_JOB / "trace", *device, *outputs).return_value == 1

    elsewhere(offers_of(tmp_path / "report.html")[0][1])

    assert unwarp.check(tmp_path / "out", rules=[rule]).ok


@pytest.mark.parametrize(
    "words",
    [
        ["check", "skew", "--rule", QUEUE],
        ["fix", "skew", "--match", QUEUE, "-o", "out"],
        ["order", "skew", QUEUE, "--budget", "2us", "--worst", "12", "--pairs", "out"],
        ["sync", "job/samples.csv", "--no-daemon", "--apply", "job/device.csv", "-o", "out"],
        [
            "merge",
            "job/host",
            "--device",
            "job/device.csv",
            "--samples",
            "job/samples.csv",
            "-oout",
        ],
    ],
    ids=lambda words: words[0],
)
def test_the_pages_own_command_makes_it_again(tmp_path, stepped_job, elsewhere, words):
    (tmp_path / "job").symlink_to(stepped_job)
    (tmp_path / "skew").symlink_to(needs.ROOT / "examples/faults/cpu-clock-skew")
    typed(*words, "--html", "report.html")
    ((_, again),) = offers_of(tmp_path / "report.html", "again")
    said = text_of(tmp_path / "report.html").partition("The command")[0]
    (tmp_path / "report.html").unlink()

    elsewhere(again)

    assert text_of(tmp_path / "report.html").startswith(said)
    assert offers_of(tmp_path / "report.html", "again")[0][1] == again
