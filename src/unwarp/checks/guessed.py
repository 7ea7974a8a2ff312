"""Say that a trace is a copy which `fix` made on a guess."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import GUESSES_KEY, Trace
from unwarp.output import SIDE_FOLDER

GUESSED = Diagnosis(
    "guessed-repair/guessed",
    Verdict.BENIGN,
    "This is a repaired copy, and the repair rests on a guess",
    "`unwarp fix` made edits that the evidence did not prove, and marked the copy.",
    'Durations and order across those edits may be wrong. The edit log marks them "guess": true, '
    "and `unwarp check` on the original says what would decide them.",
)


def guesses_in(trace: Trace) -> int:
    """Return how many edits of a trace were guesses, by its own mark or by a log beside it."""
    path, mark = Path(str(trace.path)).resolve(), trace.environment.get(GUESSES_KEY)
    counts = [mark if isinstance(mark, int) else 0]
    for root in (path, *path.parents):
        with suppress(OSError):
            own = (root / SIDE_FOLDER).glob("edits*.jsonl")
            for log in (*own, Path(f"{root}.edits.jsonl")):
                with suppress(OSError, ValueError, LookupError, TypeError), log.open("rb") as file:
                    import json  # most traces have no log

                    header = json.loads(file.readline())
                    guessed = header["guessed"] if "guessed" in header else {".": header["guesses"]}
                    counts.append(int(guessed[str(path.relative_to(root))]))
    return max(counts)


def guessed_repairs(trace: Trace) -> Iterator[Finding]:
    if count := guesses_in(trace):
        detail = f"{count:,} of its edits."
        yield GUESSED.at(Place(str(trace.path), detail=detail, values={"count": count}))
