"""The sort and the CTF writer: whatever the reader makes of a stream must come back from them."""

import shutil

from targets.ctf_streams import WORDS, open_input, seeds

from support.rewrite import events_of, rewrite
from unwarp.schema import Clock
from unwarp.timeline.sorting import sorted_batches

__all__ = ["WORDS", "run", "seeds"]


def run(data, folder):
    trace, copy = open_input(data, folder), folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    written = rewrite(trace, copy, lambda b: sorted_batches(b, folder), clock=Clock("new"))
    before, after = ([e for events in events_of(each) for e in events] for each in (trace, written))
    assert repr(after) == repr(sorted(before, key=lambda event: event[0]))
