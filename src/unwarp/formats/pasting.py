"""What a tool's text picks up on its way through a terminal, a log or a message."""

import re

from unwarp.finding import Diagnosis, Place, Verdict

#: A terminal's control sequences (ECMA-48), such as those for colours.
ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40}[@-~]|\(B)")
#: What logs put before a line. It may be empty.
LOG_PREFIX = (
    rb"(?:<\d{1,3}>|\d++,\d++,\d++,[^;\n]{1,40};)?"  # a priority; /dev/kmsg
    rb"(?:(?:[A-Z][a-z]{2} {1,2}\d\d? |\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d\S{0,20}+ "  # a date
    rb"(?:\S{1,64}+ \S{1,64}: )?|\d{1,9}:(?=[ \t]))?"  # syslog's host and program; grep -n
    rb"(?:(?:\[[^]\n]{1,40}\]){1,3} )?"  # printk's time and caller
)

PROSE = Diagnosis(
    "skipped-lines/prose",
    Verdict.BENIGN,
    "Some lines are not part of the trace",
    "They are such as a prompt, a log or a message has. Checked: none has the shape of an event.",
    "They were skipped.",
)


def place_of_line(file: object, offset: int, text: bytes) -> Place:
    """Return the place of the line that `text` starts with."""
    line = text.partition(b"\n")[0].strip()[:80].decode(errors="replace")
    return Place(str(file), offset, detail=f"The line starts {line!r}.")
