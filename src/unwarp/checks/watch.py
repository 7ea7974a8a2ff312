"""Notice faults while a trace is being read for another purpose.

A reader cannot stop to find causes, so it says what it saw and points to `check`. Only narrow
timestamps make it stop: nothing in one batch tells their faults from silences.
"""

from collections.abc import Callable, Iterator, Sequence

from unwarp.checks.clocks import disagreements
from unwarp.checks.diagnose import diagnose_stream
from unwarp.checks.framing import Framed
from unwarp.checks.survey import Survey, survey
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Batch, Records, Request, Stream, Trace
from unwarp.time import format_seconds

_CHECK = "`unwarp check` says why."
_STEP = Diagnosis(
    "backward-step/seen-in-passing",
    Verdict.UNEXPLAINED,
    "Time steps back",
    "Seen in passing.",
    _CHECK,
)
STILL_RUNNING = Diagnosis(
    "still-running/still-running",
    Verdict.BENIGN,
    "The trace is still being written, and was read as far as it is whole.",
    "Its newest events may still be in the tracer's buffers, or half written.",
    "Nothing needs mending. Read it again once it has ended, or follow it with "
    "`unwarp merge --follow`.",
)


def one_line(finding: Finding) -> str:
    """Return a finding as a warning, with its first place."""
    place = finding.places[0]
    where = place.file if place.offset is None else f"{place.file}, byte {place.offset}"
    return f"{where}: {finding.code}: {finding.summary.rstrip('.')}. {place.detail}".rstrip()


class Watch:
    """Calls `warn` once for each kind of fault in each file, and at once for the traces' own."""

    def __init__(self, traces: Sequence[Trace], warn: Callable[[Finding], None]) -> None:
        self._warn = warn
        self._said: set[tuple[str, str]] = set()
        for trace in traces:
            self.say(*trace.findings)
        self.say(*(each.finding for each in disagreements(traces)))

    def say(self, *findings: Finding) -> None:
        """Pass on the faults that are new, also those that another process has met."""
        for finding in findings:
            key = finding.id, finding.places[0].file
            if (finding.verdict.is_bad or finding.id == STILL_RUNNING.id) and key not in self._said:
                self._said.add(key)
                self._warn(finding)

    def read(self, stream: Stream, request: Request) -> Iterator[Batch]:
        """Yield a stream's batches; a `source` for `timeline.merge.merged`."""
        seen, is_watched = Survey(stream), stream.clock is not None
        for batch in stream.batches(request):
            self.say(*batch.findings)
            if is_watched:
                packets, tallies = seen.tally(batch)
                framed = stream if isinstance(stream, Framed) else None
                if framed and framed.may_hide(seen.state, batch, packets, tallies):
                    self.say(*diagnose_stream(stream, survey(stream)).findings.worst_first())
                    is_watched = False
                else:
                    self._say_step(seen.state, batch)
                    stepped = tallies["backward"] > 0
                    if framed:
                        self.say(*framed.judge_packets(packets, tallies, stepped, stepped))
            yield batch

    def _say_step(self, state: Records, batch: Batch) -> None:
        if (row := int(state["backward_row"])) >= 0:
            event = batch.events[row]
            step = format_seconds(int(event["time_ns"]) - int(state["backward_from_ns"]))
            file = batch.streams[0].files[batch.packets[event["packet"]]["file"]]
            self.say(_STEP.at(Place(str(file), int(event["offset"]), detail=f"{step} s.")))
