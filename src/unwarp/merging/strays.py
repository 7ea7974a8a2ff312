"""Clocks that no evidence leads to, in formats where that is ordinary.

The first of each island keeps its times, with bounds that are open on both sides. The others of
its island are then placed on it as usual, so only their times among themselves mean anything.
"""

from collections.abc import Sequence

from unwarp.clock.evidence import Evidence
from unwarp.clock.fit import fit
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.merging.linking import Messages
from unwarp.merging.nodes import Link, Node
from unwarp.rules.ties import Tied

_APART = Diagnosis(
    "clock-mismatch/apart",
    Verdict.BENIGN,
    "Some clocks are not related to the reference.",
    "No evidence leads from them to it. Checked: their events have bounds that are open on both "
    "sides, so no order is claimed between those and the others.",
    "Each keeps its own times, or takes those of another such clock. A viewer shows them beside "
    "the rest all the same. --reference NAME chooses another reference.",
)


def may_stand_apart(strays: Sequence[Node]) -> bool:
    streams = (stream for node in strays for stream in node.streams)
    return all(isinstance(stream, Tied) and stream.may_stand_apart for stream in streams)


def set_apart(strays: Sequence[Node], reference: Node, messages: Messages) -> Finding:
    """Give the first clock of each island a link that moves nothing, and proves nothing."""
    neighbours: dict[Node, list[Node]] = {node: [] for node in strays}
    for child, parent in (key for key in messages if key[1] in neighbours):
        neighbours[parent].append(child)
    heads: dict[Node, Node] = {}
    for head in (node for node in strays if not node.link and node not in heads):
        rows = Evidence.pairs(*[[head.first_ns()]] * 2)
        head.link = Link(reference, fit(rows, head.limits, head.hz), is_apart=True)
        heads[head] = head
        for node in (island := [head]):
            island += (more := [each for each in neighbours[node] if each not in heads])
            heads |= dict.fromkeys(more, head)
    places = (
        Place(
            str(node.streams[0].files[0]),
            detail=f"{node.name} "
            + ("keeps its times." if head is node else f"has the times of {head.name}."),
        )
        for node, head in heads.items()
    )
    return _APART.at_many(places, len(heads), None)
