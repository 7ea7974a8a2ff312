"""The shapes of lines, as patterns that both `re` and RE2 read. Colour codes are already gone.

A pattern has the group `time`. Of groups whose names differ by a last digit, the first that matches
counts. `message` marks where that begins: it runs to the next line that has a time.
"""

import re
from typing import NamedTuple

from unwarp.formats.pasting import ESCAPE
from unwarp.time import SECOND

_LONGEST_HEAD = 400  # of a line, when a file is recognised
_FIRST_LINES, _LEAST_SHARE = 3, 4


class Dialect(NamedTuple):
    name: str
    pattern: str
    unit_ns: int | None = SECOND  # if its times are numbers
    sign: str = ""  # some line at the start has this too; `re` alone reads it
    untimed: str = ""  # lines that have the shape, but no true time
    quick: str = ""  # for its usual lines: RE2 is several times as fast with a small pattern
    is_firmware: bool = False  # so its clock is a bare crystal
    is_own: bool = False  # the user's

    @property
    def guesses_names(self) -> bool:
        return _NAME in self.pattern


_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_ZONE = (
    r"(?:Z|[+-]\d\d(?::?\d\d)?| [+-](?:0\d|1[0-4]):?(?:00|30|45))?"
    r"(?: (?:UTC|GMT|[CEW]ES?T|[ECMP][SD]T|AE[SD]T|[BIJK]ST|MSK))?"
)
_ISO = rf"\d{{4}}[-/.](?:\d\d|{_MONTH})[-/.]\d\d[T _]{_CLOCK}{_ZONE}"
_BSD = rf"{_MONTH} [ \d]?\d,? (?:\d{{4}} )?{_CLOCK}"
_DATE = (
    rf"{_WEEKDAY}(?:{_ISO}|\d{{8}}T\d{{6}}(?:[.,]\d+)?{_ZONE}"
    rf"|\d\d?(?:[-/.]\d\d?[-/.]|[-/ ]{_MONTH}[-/ ])\d\d(?:\d\d)?(?:,? |:){_CLOCK}(?: [AP]M)?{_ZONE}"
    rf"|{_BSD}(?:{_ZONE} (?:19|20)\d\d)?)"
)
_UPPER = "TRACE|DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|CRITICAL|FATAL|SEVERE|DBG|INF|WRN|ERR"
_WORD = r"[A-Za-z_](?:[\w.-]*\w)?"
_NAME = rf"(?:(?P<event>{_WORD})(?:[^\w=.-]|[.-]+(?: |$)|$))?"
_MESSAGE = rf"(?P<message>)\W{{0,2}}{_NAME}"
FIRST_WORD = rf"^\W{{0,2}}{_NAME}"
_GAP = r"[ \t|:-]"
_BRACKETS = r"\[[^]]*\]"
#: What follows the time in a log of no known kind: perhaps a source and a level, then the message.
#: Its name is the first word after brackets and a logger's name, or else that name.
_REST = (
    rf"(?:(?:(?P<source>{_BRACKETS}|[\w./-]+(?:\[\d+\])?){_GAP}+)??"
    rf"(?:\[ *(?P<level1>(?i:{_UPPER})) *\]|(?P<level2>{_UPPER})\b){_GAP}*"
    rf"|(?P<level3>{_UPPER.lower()})[ \t|:]+)?"
    rf"(?P<message>)(?:{_BRACKETS}{_GAP}*)*"
    rf"(?:(?P<event1>{_WORD})(?:\S*(?:: +| +[-|] )|:))?{_NAME}"
)
_LEAD = rf"^ *(?:\[?(?P<level>{_UPPER})\]?{_GAP}+)?\[?"
_STOP = rf"(?:[]\s|:]{_GAP}*|$)"
_PROGRAM = r"(?P<source>[^\s\[:]+)(?:\[(?P<pid>\d+)\])?"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FRAME = r"(?P<interface>\S+) +(?:[RT]X [B-] [E-] +)?(?P<event>[0-9A-F]{3}|[0-9A-F]{8})"

#: Of those that fit most lines, the first is taken.
DIALECTS = (
    Dialect(
        "zephyr",  # subsys/logging/log_output.c. A prompt or a printk may precede it.
        rf"^.*?\[(?P<time>\d\d+:\d\d:\d\d\.\d{{3}},\d{{3}}| *-?\d+\.\d{{6}}|{_ISO}(?:,\d{{3}})?)\] "
        rf"<(?P<level>err|wrn|inf|dbg)> (?:\[(?P<thread>[^]]*)\] )?(?:(?P<source>\S+): )?"
        + _MESSAGE,
        is_firmware=True,
    ),
    Dialect(
        "esp-idf",  # LOG_FORMAT and LOG_SYSTEM_TIME_FORMAT in esp_log.h
        rf"^.*?(?P<level>[EWIDV]) \((?P<time>-?\d+|(?:\d\d-\d\d-\d\d )?{_CLOCK})\) "
        rf"(?P<source>[^:]+): ?{_MESSAGE}",
        SECOND // 1000,
        untimed=r"\(0\) (?:cpu|app)_start:",  # the second core, before it has a clock
        is_firmware=True,
    ),
    Dialect(
        "candump",  # with -L or -l, and with -t
        rf"^ *\((?P<time>-?\d+\.\d+|{_ISO})\) +{_FRAME}"
        r"(?:#(?P<data>\S*)| +\[\d+\] *(?P<data1>remote request|[0-9A-F]{2}(?: [0-9A-F]{2})*)?)",
    ),
    Dialect(
        "glog",  # and klog and Abseil's; the year came with glog 0.5
        r"^(?P<level>[IWEF])(?P<time>(?:\d{4})?\d{4} \d\d:\d\d:\d\d\.\d+) +(?P<thread>\w+) "
        rf"(?P<source>[^]]+)\] ?{_MESSAGE}",
    ),
    Dialect(
        "syslog",  # RFC 5424
        rf"^<(?P<priority>\d+)>1 (?P<time>{_ISO}) (?P<host>\S+) (?:-|(?P<source>\S+)) "
        rf"(?:-|(?P<pid>\S+)) (?:-|(?P<msgid>\S+)) (?:-|(?P<data>(?:\[(?:[^]\"]|{_QUOTED})*\])+)) ?"
        + _MESSAGE,
    ),
    Dialect(
        "syslog",  # RFC 3164, and what rsyslog and journalctl make of it
        rf"^(?:<(?P<priority>\d+)>)?(?P<time>{_BSD}|{_WEEKDAY}{_ISO}|\d{{10}}\.\d{{6}}) "
        rf"(?:(?:(?P<host>[\w.-]+) )?{_PROGRAM}:(?: +|$))?(?P<message>)(?:{_BRACKETS} )?{_NAME}",
        sign=rf"(?m)^(?:<\d+>)?(?:{_BSD} (?!(?i:{_UPPER}) )[\w.-]+ \S+: "
        rf"|\S+(?: \S+ \S+ \S+)? (?!(?i:{_UPPER}) )[\w.-]+ (?:\S+\[\d+\]|kernel): )",
    ),
    Dialect(
        "dmesg",  # plain, and with -r, -x or -d
        r"^(?:<(?P<priority>\d+)>|\w+ *:(?P<level>\w+) *: )?\[(?P<time> *-?\d+\.\d{6})"
        rf"(?: <[ \d.]+>)?\](?:\[ *(?P<thread>[TC]\d+)\])? ?{_MESSAGE}",
    ),
    Dialect(
        "logfmt",
        rf'^(?:level=(?P<level>\w+) )?(?:time|ts|t|timestamp)="?(?P<time>{_ISO}|\d{{10}}\.\d+)"? '
        rf'(?P<message>)(?:(?:.* )?(?:msg|event)="?{_NAME})?',
    ),
    Dialect(
        "dated",
        rf"{_LEAD}(?P<time>{_DATE}){_STOP}{_REST}",
        quick=rf"^\[?(?P<time>{_ISO}){_STOP}{_REST}",
    ),
    Dialect("timed", rf"{_LEAD}(?P<time>\d\d:\d\d:\d\d[.,]\d+|\d{{10}}\.\d{{3,9}}){_STOP}{_REST}"),
)


def own_dialect(line: str) -> Dialect:
    """Return the dialect of `--line`. RE2, as Arrow calls it, takes only groups with names."""
    token = r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^]])*\]|\(\?<(?=\w)|\((?!\?)"
    pattern = re.sub(token, lambda it: {"(": "(?:", "(?<": "(?P<"}.get(it[0], it[0]), line)
    names = set(re.findall(r"\(\?P<(\w+)>", pattern))
    if "event" not in names and "message" not in names:
        pattern = rf"(?:{pattern}){_GAP}*{_MESSAGE}"
    elif names <= {"time", "event"}:
        pattern = rf"(?:{pattern}){_GAP}*(?P<message>)"
    return Dialect("line", pattern, None, is_own=True)


def bare_lines(head: bytes, longest: int = _LONGEST_HEAD) -> list[bytes]:
    """Return the starts of the lines that are not blank."""
    text = ESCAPE.sub(b"", head).replace(b"\xef\xbb\xbf", b"").replace(b"\0", b"")
    return [line[:longest] for line in text.splitlines() if line.strip()]


def dialect_of(head: bytes, is_named: bool = False) -> Dialect | None:
    """Return what a file starts like. Unless it `is_named`, a few lines amid others will not do."""
    lines = bare_lines(head)
    timed = [line for line in lines if re.search(rb"\d[:.]\d|\(-?\d+\)", line)]
    best, most = None, 0
    for dialect in DIALECTS if timed else ():
        match = re.compile(dialect.pattern.encode()).match
        count = sum(1 for line in timed if match(line))
        is_log = (
            is_named or _LEAST_SHARE * count > len(lines) or any(map(match, lines[:_FIRST_LINES]))
        )
        if count > most and is_log and re.search(dialect.sign.encode(), b"\n".join(timed)):
            best, most = dialect, count
        if most == len(timed):
            break
    return best
