"""What is odd about a file of spans, apart from its clocks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.formats.spans.scanning import Contents
from unwarp.model import Ints, Mask

_CUT = Diagnosis(
    "truncated/cut-spans",
    Verdict.FAULT,
    "The file of spans ends in the middle of its JSON.",
    "It was copied while it was being written or only in part, or its writer was killed.",
    "Every whole span was read. `unwarp fix` closes the file.",
    (Remedy.FIX,),
)
_DAMAGED = Diagnosis(
    "corrupt/spans",
    Verdict.FAULT,
    "Some bytes of the file of spans are no JSON.",
    "They were overwritten, or a line was cut short.",
    "Spans are lost from there to the next that could be found: in OTLP and Jaeger, to the next "
    "line that starts a document. `unwarp fix` leaves that out.",
    (Remedy.FIX,),
)
_UNREADABLE = Diagnosis(
    "skipped-lines/unreadable-span-times",
    Verdict.UNEXPLAINED,
    "Some times of spans cannot be read.",
    "They are no numbers, or lie before 1970 or after 2116.",
    "They are not shown as events. A copy keeps them as they are, though their machine may move.",
)
_TIMELESS = Diagnosis(
    "skipped-lines/timeless-spans",
    Verdict.BENIGN,
    "Some spans have no start.",
    "Zipkin allows that, for tags that are reported apart from their span. Checked: the start is "
    "absent or 0, and not unreadable.",
    "They are not shown as events. A copy keeps them.",
)
_INVERTED = Diagnosis(
    "backward-step/inverted-span",
    Verdict.UNEXPLAINED,
    "Some spans end before they begin.",
    "Their machine's clock was stepped back meanwhile, or their program gave a wrong time.",
    "Their durations mean nothing, and their ends are not used as evidence.",
)
_ADJUSTED = Diagnosis(
    "moved-events/adjusted-by-jaeger",
    Verdict.UNEXPLAINED,
    "Jaeger has already moved some spans.",
    "Their warnings say so. Each trace was adjusted on its own, so they count no machine's clock.",
    "They are not used as evidence, and would be corrected twice if their machine moved. Download "
    "them again with raw=true, or with Jaeger's clock skew adjustment turned off.",
)


def findings_in(path: Path, contents: Contents, is_inverted: Mask) -> Iterator[Finding]:
    def at(diagnosis: Diagnosis, offsets: Ints) -> list[Finding]:
        places = (Place(str(path), int(offset)) for offset in offsets)
        return [diagnosis.at_many(places, len(offsets), None)] if len(offsets) else []

    for hole in contents.holes:
        detail = f"{hole.end - hole.start:,} bytes from byte {hole.start:,} were not read."
        yield (_CUT if hole.is_cut else _DAMAGED).at(Place(str(path), hole.at, detail=detail))
    spans, unreadable = contents.spans, contents.unreadable
    starts, is_timeless = spans["start"], spans["begin"]["size"] == 0
    is_timeless[np.searchsorted(starts, unreadable, "right") - 1] = False
    yield from at(_UNREADABLE, unreadable) + at(_TIMELESS, starts[is_timeless])
    yield from at(_INVERTED, starts[is_inverted]) + at(_ADJUSTED, starts[spans["is_adjusted"]])
