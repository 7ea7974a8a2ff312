"""Notice faults while a trace is being read for another purpose.

A reader cannot stop to find causes, so it says what it saw and points to `check`.
"""

from collections.abc import Callable, Iterator, Sequence

from unwarp.checks.clocks import disagreements
from unwarp.checks.narrow import short_packets
from unwarp.checks.packets import PacketCheck
from unwarp.checks.survey import Survey, stamp_sizes
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Batch, Records, Request, Stream, Trace
from unwarp.time import format_seconds

_CHECK = "`unwarp check` says why."
_STEP = Diagnosis(
    "backward-step", Verdict.UNEXPLAINED, "Time steps back", "Seen in passing.", _CHECK
)
_NEAR_WRAP = Diagnosis(
    "backward-step",
    Verdict.UNEXPLAINED,
    "A narrow timestamp jumps almost a whole period, so the times after it may be that late",
    "It may be a small step back.",
    _CHECK,
)
_SILENCE = Diagnosis(
    "missed-wrap",
    Verdict.UNEXPLAINED,
    "A packet lasts longer than its narrow timestamps account for, so its times may be early",
    "Wraps may have been missed.",
    _CHECK,
)


def one_line(finding: Finding) -> str:
    """Return a finding as a warning, with its first place."""
    place = finding.places[0]
    where = place.file if place.offset is None else f"{place.file}, byte {place.offset}"
    return f"{where}: {finding.code}: {finding.summary}. {place.detail}".rstrip()


class Watch:
    """Calls `warn` once for each kind of fault in each file, and at once for the traces' own."""

    def __init__(self, traces: Sequence[Trace], warn: Callable[[Finding], None]) -> None:
        self._warn = warn
        self._said: set[tuple[str, str]] = set()
        self._environments = {trace.name: trace.environment for trace in traces}
        for trace in traces:
            self.say(*trace.findings)
        self.say(*(each.finding for each in disagreements(traces)))

    def say(self, *findings: Finding) -> None:
        """Pass on the faults that are new, also those that another process has met."""
        for finding in findings:
            key = finding.summary, finding.places[0].file
            if finding.verdict.is_bad and key not in self._said:
                self._said.add(key)
                self._warn(finding)

    def read(self, stream: Stream, request: Request) -> Iterator[Batch]:
        """Yield a stream's batches; a `source` for `timeline.merge.merged`."""
        survey, sizes = Survey(stream), stamp_sizes(stream)
        state = survey.state
        for batch in stream.batches(request):
            self.say(*batch.findings)
            if stream.clock:
                packets, tallies = survey.tally(batch)
                if (row := int(state["backward_row"])) >= 0:
                    step_ns = int(batch.events["time_ns"][row]) - int(state["backward_from_ns"])
                    self._at_event(_STEP, batch, row, f"{format_seconds(step_ns)} s.")
                if (row := int(state["near_wrap_row"])) >= 0:
                    self._at_event(_NEAR_WRAP, batch, row, "")
                self._look_at_packets(stream, packets, tallies, sizes)
            yield batch

    def _at_event(self, diagnosis: Diagnosis, batch: Batch, row: int, detail: str) -> None:
        event = batch.events[row]
        file = batch.streams[0].files[batch.packets[event["packet"]]["file"]]
        self.say(diagnosis.at(Place(str(file), int(event["offset"]), detail=detail)))

    def _look_at_packets(
        self, stream: Stream, packets: Records, tallies: Records, sizes: set[int]
    ) -> None:
        bits = min(sizes, default=64)
        if len(packets) and (tallies["early"] | tallies["late"]).any():
            environment, stepped = self._environments[stream.trace_name], tallies["backward"] > 0
            check = PacketCheck(stream, packets, tallies)
            self.say(*check.findings(environment, stepped, stepped))
        if len(packets) and sizes and 64 not in sizes:
            for packet in packets[short_packets(packets, tallies, bits)[:1]]:
                self.say(
                    _SILENCE.at(Place(str(stream.files[packet["file"]]), int(packet["offset"])))
                )
