"""The times of one origin in a recording, and which origins have the same times."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from unwarp.formats.mcap.contents import STAMP, Contents, Origin
from unwarp.formats.mcap.lags import judged
from unwarp.guesses import bags as guess
from unwarp.model import Ints

#: What `--stamps` may say of a topic, besides the name of a bag.
OTHER, RECORDER, KEEP = "other", "recorder", "keep"
_PROBES = 64


class Source:
    """The times of one origin, over all the files of a recording."""

    def __init__(self, origin: Origin, files: Sequence[Contents]) -> None:
        own = [(file, file.readings[origin]) for file in files if origin in file.readings]
        columns = [
            (rows.times_ns, file.log_ns[rows.messages], file.publish_ns[rows.messages], *rows[3:])
            for file, rows in own
        ]
        self.origin, self.path = origin, own[0][0].path
        self.times_ns, self.log_ns, self.publish_ns, self.steps, self.calls = np.hstack(columns)
        self.offset = int(own[0][0].offsets[own[0][1].messages[0]])
        self.distinct_ns = np.unique(self.times_ns)
        self.probes_ns = self.distinct_ns[:: len(self.distinct_ns) // _PROBES + 1]
        topic = own[0][0].topics[int(own[0][0].channels[own[0][1].messages[0]])]
        is_plan = bool(topic.definition and topic.definition.name.startswith("trajectory_msgs/"))
        is_odom = topic.is_transforms and origin.label.endswith("odom")
        self.may_lead = origin.kind == STAMP and (is_plan or is_odom)
        self.judgement = judged(self.times_ns, self.log_ns, self.may_lead)

    def common(self, other: Source) -> Ints:
        """Return, of some of the rarer one's times, those that the other has too."""
        rarer, commoner = sorted((self, other), key=lambda each: len(each.distinct_ns))
        probes, many = rarer.probes_ns, commoner.distinct_ns
        found: Ints = probes[many[many.searchsorted(probes).clip(max=len(many) - 1)] == probes]
        return found

    def is_copied(self, other: Source) -> bool:
        """Whether both have the same stamps, as a scan and the cloud that was made from it do."""
        common, rarer = self.common(other), min(len(self.distinct_ns), len(other.distinct_ns))
        if 4 * len(common) < min(rarer, _PROBES) or not len(common):
            return False
        if np.gcd.reduce(np.diff(common) if len(common) > 2 else common) < guess.GRID_NS:
            return True
        apart_ns = abs(self.judgement.floor_ns - other.judgement.floor_ns)
        return self.judgement.kind == other.judgement.kind and apart_ns <= guess.NEAR_STAMP_NS

    def is_named(self, pattern: str, owner: str) -> bool:
        """A topic's name means its stamps. Another machine made its publish times too."""
        is_meant = self.origin.kind == STAMP or owner not in (OTHER, RECORDER, KEEP)
        names = [str(self.origin), str(self.origin._replace(label=""))]
        return any(fnmatchcase(n, pattern) for n in names + [self.origin.topic] * is_meant)


def sharers(sources: Sequence[Source]) -> list[set[int]]:
    """Return for each source those that seem to have some of its times, itself included."""
    times_ns = np.concatenate([np.zeros(0, np.int64), *(each.distinct_ns for each in sources)])
    order = np.argsort(times_ns, kind="stable")
    owners = np.repeat(np.arange(len(sources)), [len(each.distinct_ns) for each in sources])[order]
    times_ns, found = times_ns[order], [set[int]() for _ in sources]
    for number, source in enumerate(sources):
        edges = (times_ns.searchsorted(source.probes_ns, side) for side in ("left", "right"))
        for other in {
            n for begin, end in zip(*edges, strict=True) for n in owners[begin:end].tolist()
        }:
            found[number].add(other)
            found[other].add(number)
    return found
