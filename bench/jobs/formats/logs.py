"""Text logs. An event is a line, named by the first word of its message."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone

from jobs.clocks import MS, SECOND
from jobs.formats.base import TODAY_NS, File, Format, Written, seal, stamps_of

#: Each with its rate, and whether it counts from 1970.
_STYLES = {
    "ISO 8601": (SECOND, True),
    "RFC 5424": (10**6, True),
    "journal": (10**6, True),
    "dmesg": (10**6, False),
    "Zephyr": (10**6, False),
}


class Log(Format):
    name, most_cpus, disorder_ns = "log", 1, 100 * MS

    def __init__(self, random):
        super().__init__(random)
        self.style = random.choice(list(_STYLES))
        self.hz, is_absolute = _STYLES[self.style]
        self.origin_ns, self.ending = TODAY_NS * is_absolute, random.choice(("\n", "\n", "\r\n"))
        self.zone_minutes = random.choice((0, 120, -210))

    def _line(self, record):
        text = f"{record.kind} ident={record.ident} key={record.key} seal={seal(record.ident)}"
        seconds, ns = divmod(self.origin_ns + self.times_ns([record])[0], SECOND)
        zone, us = timezone(timedelta(minutes=self.zone_minutes)), ns // 1000
        date = (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).astimezone(zone)
        day, offset = date.isoformat()[:19], date.isoformat()[19:]
        uptime = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return {
            "ISO 8601": f"{day}.{ns:09}{offset} INFO app: {text}",
            "RFC 5424": f"<14>1 {day}.{us:06}{offset} box app 7 - - {text}",
            "journal": json.dumps({"__REALTIME_TIMESTAMP": f"{seconds}{us:06}", "MESSAGE": text}),
            "dmesg": f"[{seconds:5}.{us:06}] {text}",
            "Zephyr": f"[{uptime}.{us // 1000:03},{us % 1000:03}] \x1b[0m<inf> app: {text}\x1b[0m",
        }[self.style]

    def write(self, path, streams):
        (records,) = streams
        lines = [(self._line(each) + self.ending).encode() for each in records]
        file = File.of_lines(path.with_suffix(".log"), b"", records, lines)
        return Written(file.path, [file], self.origin_ns, stamps_of(streams))

    def identify(self, event):
        text = event["fields"].get("message") or event["fields"].get("MESSAGE") or ""
        return super().identify({"fields": dict(re.findall(r"(ident|seal)=([0-9]+)", text))})
