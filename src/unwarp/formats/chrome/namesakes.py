"""Files with one `host_name` count one clock, unless their collectives refute that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.formats.chrome.evidence import COLLECTIVE
from unwarp.model import Trace
from unwarp.rules import Order, join

_NAMESAKES = Diagnosis(
    "clock-mismatch/namesakes",
    Verdict.BENIGN,
    "Some profiles have one host name, but not one clock.",
    "Containers often share a name, and each process converts its own stamps. Checked: on one "
    "clock, a collective would end before it had begun.",
    "Each file counts as a clock of its own. If they do count one, say --same-clock PATH.",
)


def _identity(trace: Trace) -> str | None:
    return next((each.clock.identity for each in trace.streams[:1] if each.clock), None)


def tell_apart(traces: Sequence[Trace]) -> None:
    uses, refuted = Counter(map(_identity, traces)), set[str | None]()
    suspects = [t for t in traces if _identity(t) and uses[_identity(t)] > 1 and not t.is_ours]
    for pairs in join(suspects, [COLLECTIVE])[0] if suspects else ():
        numbers = set(pairs.first["stream"][pairs.verdicts() == Order.REVERSED].tolist())
        refuted |= {clock.identity for at in numbers if (clock := pairs.clocks.streams[at].clock)}
    for trace in (each for each in suspects if _identity(each) in refuted):
        trace.findings = [*trace.findings, _NAMESAKES.at(Place(str(trace.path)))]
        for stream in trace.streams:
            if stream.clock and stream.clock.identity:
                stream.clock = replace(stream.clock, name=trace.path.stem, identity=None)
