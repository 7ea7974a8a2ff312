"""`unwarp.demo`: the whole job on a simulated device, with no input."""

from dataclasses import dataclass
from pathlib import Path

from unwarp.api.merge import merge
from unwarp.api.open import open as open_timeline
from unwarp.clock.limits import Limits
from unwarp.formats.earlier import files_in, stranger_in
from unwarp.formats.find import open_traces
from unwarp.merging.job import Device
from unwarp.merging.result import MergeResult
from unwarp.output import AnyPath, check_target, staged
from unwarp.showcase import simulation
from unwarp.showcase.score import Score, score

_TRUTH_HEADER = "event,id,true_ns\n"


@dataclass(frozen=True)
class Demo:
    """What the demo left behind, and how right the times were before and after the merge."""

    trace: Path
    truth: Path
    report: Path
    merged: MergeResult
    before: Score
    after: Score

    def _repr_html_(self) -> str | None:
        return self.merged._repr_html_()


def _stranger_in_inputs(folder: Path) -> Path | None:
    truth, ours = folder / "truth.csv", set()
    if truth.is_file() and truth.read_bytes().startswith(_TRUTH_HEADER.encode()):
        ours = {truth, *(file for trace in open_traces([folder / "trace"]) for file in trace.files)}
    return next((file for file in files_in(folder) if file not in ours), None)


def demo(folder: AnyPath = ".", *, force: bool = False) -> Demo:
    """Record a host and a drifting device, merge them, and compare the result with the truth.

    This leaves `demo-input/`, `merged/` and `report.html` in `folder`, and nothing else.
    """
    inputs, output, report = (
        Path(folder, name) for name in ("demo-input", "merged", "report.html")
    )
    for target, stranger in ((inputs, _stranger_in_inputs), (output, stranger_in), (report, None)):
        check_target(target, force, (), stranger)
    trace, table = inputs / "trace", inputs / "truth.csv"
    with staged(inputs, force, (), _stranger_in_inputs) as stage:
        stage.mkdir()
        truth = simulation.record(stage / trace.name)
        rows = (f"{name},{request},{true_ns}\n" for (name, request), true_ns in truth.items())
        (stage / table.name).write_text(_TRUTH_HEADER + "".join(rows))
    limits = Limits(no_daemon=True)  # the simulated counter follows the host's clock, slewed or not
    fpga = Device(retime=[simulation.RETIME], hz=simulation.HZ, samples=simulation.SAMPLES)
    merged = merge(
        trace,
        devices=[fpga],
        limits=limits,
        rules=simulation.RULE,
        output=output,
        html=report,
        force=force,
    )
    before, after = (score(open_timeline(path), truth) for path in (trace, output))
    return Demo(trace, table, report, merged, before, after)
