"""What is said about the clocks in a bag."""

from collections.abc import Iterator

import numpy as np

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.formats.mcap.contents import Contents
from unwarp.formats.mcap.lags import Kind
from unwarp.formats.mcap.recording import Group
from unwarp.guesses.bags import STEP_NS
from unwarp.time import format_duration

OTHER_CLOCK = Diagnosis(
    "clock-mismatch/other-stamps",
    Verdict.FAULT,
    "Some stamps count another clock than the recorder's.",
    "They follow their own arrivals, drift steadily against them, or lag by more than any "
    "pipeline does.",
    "`unwarp fix` puts them on the recorder's clock, and so does `unwarp merge`, with bounds. "
    "Arrivals do not show the least latency, so they will be late by that. "
    "`--stamps TOPIC=keep` leaves them.",
    (Remedy.FIX,),
)
_BY_KIND = {
    Kind.OTHER: OTHER_CLOCK,
    Kind.DOUBTFUL: Diagnosis(
        "clock-mismatch/doubtful-stamps",
        Verdict.UNEXPLAINED,
        "Some stamps may count another clock than the recorder's.",
        "They lie far from their arrivals, but a long latency or an old message would explain "
        "that too.",
        "They are not moved to their arrivals. Say which it is: `--stamps TOPIC=other` or "
        "`--stamps TOPIC=recorder`.",
    ),
    Kind.UNSTEADY: Diagnosis(
        "clock-mismatch/unsteady-stamps",
        Verdict.UNEXPLAINED,
        "Some stamps do not keep pace with the recorder's clock.",
        "Their time may be simulated, a queue may grow, their clock may have been set, or several "
        "machines may stamp one topic.",
        "They are not moved to their arrivals. If they count one real clock, say "
        "`--stamps TOPIC=other`; if they are right, `--stamps TOPIC=keep`.",
    ),
    Kind.SIMULATED: Diagnosis(
        "clock-mismatch/simulated",
        Verdict.BENIGN,
        "The bag holds both simulated and real time.",
        "Checked: of these times and their arrivals, just one lies in the span of the bag's "
        "/clock topic.",
        "No map relates the two, so these times are never moved.",
    ),
}
_DISPUTED = Diagnosis(
    "clock-mismatch/disputed-stamps",
    Verdict.UNEXPLAINED,
    "Several bags hold some messages, and nothing tells which machine published them.",
    "No one recorder sees all of them far sooner than the others do. So they are no evidence.",
    "Their stamps are left as they are in every bag. Name the publisher's bag: "
    "`--stamps 'TOPIC=BAG'`, or `--stamps TOPIC=other` for a third machine.",
    (Remedy.MERGE,),
)
_UNREAD = Diagnosis(
    "moved-events/unread-stamps",
    Verdict.UNEXPLAINED,
    "A bag was moved, but stamps in some of its payloads may not have been.",
    "Only CDR and ROS 1 payloads with `.msg` or `.idl` definitions are read.",
    "Their log times are right. Any stamp inside them is still on its old clock.",
)
_STEPPED = Diagnosis(
    "backward-step/bag",
    Verdict.UNEXPLAINED,
    "A topic's log times fall.",
    "The recorder's clock was set back, a simulation began again, or a tool stored the messages "
    "out of order.",
    "Players go by these times, so they mix the messages from before and after. Split the bag "
    "there, unless its times are right.",
)


def about(group: Group) -> Iterator[Finding]:
    """What the user has stated is not questioned."""
    source, (kind, floor_ns, why) = group.sources[0], group.judgement
    if not group.stated and (diagnosis := _DISPUTED if group.is_disputed else _BY_KIND.get(kind)):
        others = f" {len(group.sources) - 1} more count its clock." * (len(group.sources) > 1)
        detail = f"{source.origin} is {why}.{others}"
        time_ns = int(source.log_ns[0])
        yield diagnosis.at(Place(str(source.path), source.offset, abs(floor_ns), time_ns, detail))


def unread(contents: Contents) -> Iterator[Finding]:
    for topic in (each for each in contents.topics.values() if each.unread):
        detail = f"{topic.unread:,} messages of {topic.channel.topic}: {topic.why_unread}."
        yield _UNREAD.at(Place(str(contents.path), detail=detail))


def steps(contents: Contents) -> Iterator[Finding]:
    order = np.argsort(contents.channels, kind="stable")
    falls_ns = -np.diff(contents.log_ns[order]) * (np.diff(contents.channels[order]) == 0)

    def place(row: np.intp) -> Place:
        at, fall_ns = order[row + 1], int(falls_ns[row])
        topic = contents.topics[contents.channels[at]].channel.topic
        where = str(contents.path), int(contents.offsets[at]), fall_ns, int(contents.log_ns[at])
        return Place(*where, f"{topic} goes back by {format_duration(fall_ns)}.")

    if len(rows := np.flatnonzero(falls_ns > STEP_NS)):
        yield _STEPPED.at_many(map(place, rows), len(rows), int(falls_ns.max()))
