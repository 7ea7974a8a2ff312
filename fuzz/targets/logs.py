"""Text logs and the journal's JSON: dates, lines, salvage, and copies with other times."""

import json

from harness import read_fully

from support.logs import journal_entry
from unwarp.formats import stating
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import claimant, open_traces
from unwarp.retiming.order import Sorted
from unwarp.retiming.shifts import Offset

WORDS = (b"\x1b[0m", b"\r\n", b"+02:00", b" PM", b"Feb 29", b"Dec 31", b"e-9", b"\xff\xfe")
_LINE = r"^@(?P<time>[^@]*)@(?P<event>\w+)(?: (?P<id>\w+))?"
_FORMS = (
    "2024-10-27 02:{0}:00,{0}0 INFO app: send id={0}\n  at f()",
    "Wed, 22 May 2024 05:{0}:00 PM +0200 send",
    "{0}/05/2024 17:15:{0} send",
    "<13>Dec 31 23:59:{0} host{1} app[7]: send",
    '<13>1 2024-05-22T17:15:{0}.5Z box app - - [a b="c"] send',
    "I0228 17:15:{0}.000007 12 a.cc:5] send",
    "[   {0}.500000] eth0: up",
    "[00:00:{0}.003,004] \x1b[1m<err> bt: lost\r\n--- 3 messages dropped ---",
    "I (23:59:{0}.312) wifi: up",
    "(1716398122.0000{0}) can0 1A0#01",
    "@ {0}.5e-3@send {0}",
)


def seeds():
    for form in _FORMS:
        yield "".join(form.format(n, n % 2) + "\n" for n in range(20, 26)).encode()
    entries = (journal_entry(10**18 + n * 10**9, n, [65, 27] if n else "a") for n in range(3))
    yield "\n".join(map(json.dumps, entries)).encode()


def run(data, folder):
    (path := folder / "log").write_bytes(data)
    with stating(
        line=_LINE, **({"zone": "Europe/Berlin", "year": "2024"} if len(data) % 2 else {})
    ):
        if getattr(claimant(path), "name", None) != "log":
            return
        (trace,) = open_traces([path])
    read_fully(trace)
    for retiming in (Offset(86_400_123_456_789 * (len(data) % 400)), Sorted(folder)):
        write_copy(Rewrite(trace.retimed(retiming), lambda _: folder / "copy"))
