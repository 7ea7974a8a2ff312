"""Notice faults while a trace is being read for another purpose.

A reader cannot stop to find causes, so it says what it saw and points to `check`. Only narrow
timestamps make it stop: nothing in one batch tells their faults from silences.
"""

from collections.abc import Callable, Iterator, Sequence

from unwarp.checks.clocks import disagreements
from unwarp.checks.diagnose import diagnose_stream
from unwarp.checks.narrow import wraps_unchecked
from unwarp.checks.packets import PacketCheck, plainly_sound
from unwarp.checks.silences import overrun_packets, short_packets
from unwarp.checks.survey import Survey, stamp_sizes, survey
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Batch, Records, Request, Stream, Trace
from unwarp.time import format_seconds

_CHECK = "`unwarp check` says why."
_STEP = Diagnosis(
    "backward-step", Verdict.UNEXPLAINED, "Time steps back", "Seen in passing.", _CHECK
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
        seen, sizes = Survey(stream), stamp_sizes(stream)
        environment = self._environments[stream.trace_name]
        is_watched = stream.clock is not None
        for batch in stream.batches(request):
            self.say(*batch.findings)
            if is_watched:
                packets, tallies = seen.tally(batch)
                if min(sizes, default=64) < 63 and _is_suspect(
                    seen, sizes, batch, packets, tallies
                ):
                    whole = diagnose_stream(stream, survey(stream), environment)
                    self.say(*whole.findings.worst_first())
                    is_watched = False
                else:
                    self._say_step(seen.state, batch)
                    if len(packets) and not plainly_sound(packets, tallies):
                        check, stepped = (
                            PacketCheck(stream, packets, tallies),
                            tallies["backward"] > 0,
                        )
                        self.say(*check.findings(environment, stepped, stepped))
            yield batch

    def _say_step(self, state: Records, batch: Batch) -> None:
        if (row := int(state["backward_row"])) >= 0:
            event = batch.events[row]
            step = format_seconds(int(event["time_ns"]) - int(state["backward_from_ns"]))
            file = batch.streams[0].files[batch.packets[event["packet"]]["file"]]
            self.say(_STEP.at(Place(str(file), int(event["offset"]), detail=f"{step} s.")))


def _is_suspect(
    seen: Survey, sizes: set[int], batch: Batch, packets: Records, tallies: Records
) -> bool:
    """Whether narrow timestamps may hide something, given the packets that a batch closes."""
    if seen.state["near_wraps"] or (
        len(batch) and wraps_unchecked(seen.state, sizes, batch.packets)
    ):
        return True
    return bool(
        len(packets)
        and (overrun_packets(packets, tallies) or short_packets(packets, tallies, sizes))
    )
