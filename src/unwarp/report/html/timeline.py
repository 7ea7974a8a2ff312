"""The event view as the page's script takes it: lanes, embedded events, and places to go to."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from unwarp.clock.map import Cut
from unwarp.finding import Finding, Place
from unwarp.model import Mask, Trace
from unwarp.report.html import stretches
from unwarp.report.html.clocks import Card, cut_label
from unwarp.report.html.density import islands
from unwarp.report.html.events import read_events
from unwarp.report.html.lanes import Lane, Span, read_lanes
from unwarp.report.html.links import Example, Link, arrows
from unwarp.report.html.origins import Stamping, origins
from unwarp.report.html.packing import small, wide
from unwarp.report.html.stretches import ALL, Stretch
from unwarp.report.text import counted
from unwarp.rules.clocks import Clocks
from unwarp.time import format_duration, format_seconds

#: Says where a finding's place is among the page's streams, if it is about other files.
Mover = Callable[[Finding, Place], Place]
#: Where a link leads. Times are text, since JSON's numbers would lose their last digits.
Target = dict[str, Any]


def _lane(lane: Lane) -> dict[str, Any]:
    def spans(own: Sequence[Span]) -> list[list[str | int]]:
        return [[str(each.begin_ns), str(each.end_ns), each.packets, each.events] for each in own]

    note, has_packets = counted(lane.events, "event"), lane.packet_count > bool(lane.events)
    if lane.events and not len(lane.density.counts):
        note += ", no clock"
    elif has_packets:
        note += f", {counted(lane.packet_count, 'packet')}"
    return {
        "label": lane.label,
        "note": note,
        "events": lane.events,
        "packets": spans(lane.packets) if has_packets else [],
        "losses": spans(lane.losses),
    }


def _holds(cut: Cut, place: Place) -> bool:
    """Whether a finding's place is about a cut."""
    return abs(cut.jump_ns) == place.magnitude_ns and abs(cut.end_ns - (place.time_ns or 0)) <= abs(
        cut.end_ns - cut.begin_ns
    )


def _examples(links: Sequence[Link]) -> dict[str, Example]:
    found: dict[str, Example] = {}
    for number, link in enumerate(links):
        slowest, typical = link.examples
        noun = "request" if link.is_whole else f"pair of “{link.last.rule}”"
        for rank, each in enumerate(slowest):
            found[f"slow-{number}-{rank}"] = each._replace(key=f"A slow {noun}: {each.key}")
        if typical:
            found[f"typical-{number}"] = typical._replace(key=f"The median {noun}: {typical.key}")
    return found


class Timeline:
    """Reads the streams. `chosen` is a stretch to embed, in place of those around the targets."""

    def __init__(
        self,
        traces: Sequence[Trace],
        findings: Sequence[Finding],
        moved: Mover,
        cards: Sequence[Card],
        links: Sequence[Link],
        chosen: Stretch | None,
        executor: Executor | None,
    ) -> None:
        self._clocks, self._cards, self._links = Clocks.of(traces), cards, links
        places = {
            (number, row): moved(finding, place)
            for number, finding in enumerate(findings)
            for row, place in enumerate(finding.places)
        }
        self.lanes = read_lanes(traces, places.values(), executor)
        self.timed = sum(int(lane.density.counts.sum()) for lane in self.lanes.lanes)
        self.islands = islands([lane.density for lane in self.lanes.lanes])
        if not self.islands and (spans := [s for own in self.lanes.lanes for s in own.packets]):
            self.islands = [(min(s.begin_ns for s in spans), max(s.end_ns for s in spans))]
        self._anchors_ns = [begin_ns for begin_ns, _ in self.islands]
        self.targets: dict[str, Target] = {}
        for (number, row), place in places.items():
            if target := self._of_place(findings[number], findings[number].places[row], place):
                self.targets[f"place-{number}-{row}"] = target | {"finding": number}
        self._add_cuts()
        examples = _examples(links)
        self._anchors_ns += [ns for each in examples.values() for ns in self._times_ns(each)]
        self.stretches, self._chosen, streams = [ALL], chosen, self._clocks.streams
        if self.timed > stretches.MOST_EVENTS:
            anchors_ns = chosen[:1] if chosen else self._anchors_ns
            self.stretches = stretches.around(streams, anchors_ns, chosen or ALL)
        self.events = read_events(streams, self.stretches, min(self.timed, stretches.MOST_EVENTS))
        for name, each in examples.items():
            rows, (begin_ns, end_ns) = self.events.rows_of(each.ends), sorted(self._times_ns(each))
            self.targets[name] = {"time": str(begin_ns), "end": str(end_ns), "text": each.key}
            self.targets[name] |= {"rows": rows.tolist()} if rows.min() >= 0 else {}
        self.pairs, self.pairs_left_out = arrows(links, self.events)

    def _times_ns(self, example: Example) -> list[int]:
        ends = example.ends
        return list((ends["time_ns"] - self._clocks.shifts_ns[ends["stream"]]).tolist())

    def _of_place(self, finding: Finding, given: Place, place: Place) -> Target | None:
        lane, time_ns = self.lanes.locate(place)
        lanes = [lane] if lane is not None else [] if time_ns else self.lanes.near(place.file)
        target: Target = {"lanes": lanes, "text": place.detail or finding.summary}
        if time_ns is not None:
            target |= {
                "time": str(time_ns),
                "offset": place.offset,
                "size": place.magnitude_ns or 0,
            }
            self._anchors_ns.append(time_ns)
        for number, card in enumerate(self._cards):
            if given.time_ns is not None and (given.file, given.time_ns) in card.places:
                target |= {"clock": number, "clockTimes": [str(given.time_ns)] * 2}
                target["lanes"] = self._lanes_of(card)
                cuts = (cut for own, cut, _ in card.cuts if _holds(own, given))
                if cut := next(cuts, None):
                    target["stretch"] = list(map(str, sorted((cut.begin_ns, cut.end_ns))))
        if "clock" not in target and not (self.islands and (lanes or time_ns is not None)):
            return None
        return target | {"code": finding.code, "verdict": finding.verdict}

    def _lanes_of(self, card: Card) -> list[int]:
        return sorted({self.lanes.of_stream[stream] for stream in card.clock.streams})

    def _add_cuts(self) -> None:
        for number, card in enumerate(self._cards):
            for row, (own, cut, count) in enumerate(card.cuts):
                begin_ns, end_ns = sorted((cut.begin_ns, cut.end_ns))
                doubt = f" leaves {counted(count, 'event')} in doubt" * bool(card.clock.streams)
                self._anchors_ns += [begin_ns, end_ns]
                self.targets[f"cut-{number}-{row}"] = {
                    "isCut": True,
                    "lanes": self._lanes_of(card),
                    "time": str(begin_ns),
                    "end": str(end_ns),
                    "clock": number,
                    "clockTimes": list(map(str, sorted((own.begin_ns, own.end_ns)))),
                    "text": f"{card.clock.name}: a {cut_label(cut)}{doubt}.",
                }

    def _in_doubt(self) -> Mask:
        table = self.events.table
        marks, numbers = (
            np.zeros(len(table), bool),
            {s: n for n, s in enumerate(self._clocks.streams)},
        )
        for doubts in (card.doubts for card in self._cards if card.cuts):
            is_own = np.isin(table["stream"], [numbers[stream] for stream in doubts.streams])
            marks |= is_own & (doubts.of(table) >= 0)
        return marks

    def _island(self, begin_ns: int, end_ns: int) -> dict[str, Any]:
        densities, span = (lane.density for lane in self.lanes.lanes), [(begin_ns, end_ns)]
        events = sum(int(d.counts[stretches.inside(d.firsts_ns, span)].sum()) for d in densities)
        extent = f"{counted(events, 'event')} over {format_duration(end_ns - begin_ns)}"
        title = f"{extent}, from {format_seconds(begin_ns)}"
        return {"begin": str(begin_ns), "end": str(end_ns), "events": events, "title": title}

    @property
    def is_whole(self) -> bool:
        return self.stretches == [ALL]

    def data(self, stamping: Stamping) -> dict[str, Any]:
        known = origins(self.events, self._clocks, stamping)
        for number, stream in known["streams"].items():
            stream["lane"] = self.lanes.of_stream[self._clocks.streams[number]]
        columns = self.events.packed() | known.pop("columns") | {"doubt": small(self._in_doubt())}
        data: dict[str, Any] = known | {
            "events": columns,
            "names": self.events.names,
            "pairs": self.pairs,
        }
        data["lanes"] = list(map(_lane, self.lanes.lanes))
        data["islands"] = [self._island(*each) for each in self.islands]
        data["chosen"] = self._chosen and list(map(str, self._chosen))
        if not self.is_whole:
            own = [lane.density for lane in self.lanes.lanes]
            first, last, count = np.hstack([(d.firsts_ns, d.lasts_ns, d.counts) for d in own])
            data["bins"] = {"first": wide(first), "last": wide(last, first=first)}
            data["bins"] |= {"count": small(count), "sizes": [len(d.counts) for d in own]}
            data["stretches"] = [list(map(str, each)) for each in self.stretches]
        return data
